// The twin of go/main.go, on Fabric's Node shim.
const shim = require('fabric-shim');

const text = (bytes) => Buffer.from(bytes ?? []).toString();
const pair = ({ key, value }) => `${key}=${text(value)}`;

// Lists so many results, or all if count is negative.
async function list(results, show, count = -1) {
  const found = [];
  for (let next; found.length !== count && !(next = await results.next()).done; ) found.push(show(next.value));
  await results.close();
  return found.join(' ');
}

// The shim gives an empty page no metadata.
async function page({ iterator, metadata = { fetchedRecordsCount: 0, bookmark: '' } }) {
  return `${await list(iterator, pair)} (${metadata.fetchedRecordsCount}, then ${metadata.bookmark})`;
}

const steps = (stub, response) => ({
  get: async (key) => text(await stub.getState(key)),
  put: (key, value) => stub.putState(key, Buffer.from(value)),
  delete: (key) => stub.deleteState(key),
  async fill(prefix, count) {
    const keys = Array.from({ length: count }, (_, index) => prefix + String(index).padStart(3, '0'));
    await Promise.all(keys.map((key) => stub.putState(key, Buffer.from('v'))));
  },
  putComposite: (kind, ...parts) => stub.putState(stub.createCompositeKey(kind, parts), Buffer.from('c')),
  range: async (start, end, count) => list(await stub.getStateByRange(start, end), pair, Number(count)),
  partial: async (kind, ...parts) => list(await stub.getStateByPartialCompositeKey(kind, parts), pair),
  page: async (size, bookmark, start, end) =>
    page(await stub.getStateByRangeWithPagination(start, end, Number(size), bookmark)),
  partialPage: async (size, bookmark, kind, ...parts) =>
    page(await stub.getStateByPartialCompositeKeyWithPagination(kind, parts, Number(size), bookmark)),
  query: async (query) => list(await stub.getQueryResult(query), pair),
  getPolicy: async (key) => Buffer.from((await stub.getStateValidationParameter(key)) ?? []).toString('hex'),
  setPolicy: (key, policy) => stub.setStateValidationParameter(key, Buffer.from(policy, 'hex')),
  history: async (key) => list(await stub.getHistoryForKey(key), (one) => `${text(one.value)}:${one.isDelete}`),
  event: (name, payload) => stub.setEvent(name, Buffer.from(payload)),
  transient: (name) => text(stub.getTransient().get(name)),
  whoami: () => `${stub.getCreator().mspid} ${stub.getChannelID()}`,
  async call(contract, ...parts) {
    const { status, message, payload } = await stub.invokeChaincode(contract, parts);
    return `${status} ${message} ${text(payload)}`;
  },
  private: async (collection, key) => text(await stub.getPrivateData(collection, key)),
  respond(status, message) {
    Object.assign(response, { status: Number(status), message });
  },
  crash: () => process.exit(1),
  hang: () => new Promise(() => {}),
  async flood() {
    for (;;) await stub.putState('flood', Buffer.alloc(8 << 20));
  },
});

const chaincode = {
  Init: () => shim.success(),
  async Invoke(stub) {
    const [response, lines, [script]] = [shim.success(), [], stub.getStringArgs()];
    if (!script) return shim.error('there is no script');
    for (const [name, ...parts] of JSON.parse(script)) {
      try {
        lines.push(String((await steps(stub, response)[name](...parts)) ?? ''));
      } catch {
        lines.push('error');
      }
    }
    return Object.assign(response, { payload: Buffer.from(lines.join('\n')) });
  },
};

shim.server(chaincode, { ccid: process.env.CHAINCODE_ID, address: process.env.CHAINCODE_SERVER_ADDRESS }).start();
