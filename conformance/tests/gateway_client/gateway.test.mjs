// Fabric's own client on the shipped contracts.
import assert from 'node:assert/strict';
import { after, test } from 'node:test';
import * as grpc from '@grpc/grpc-js';
import { checkpointers, EndorseError, StatusCode } from '@hyperledger/fabric-gateway';
import { client, network } from './network.mjs';

const kv = network.getContract('kv');
const text = (bytes) => Buffer.from(bytes).toString();
after(() => client.close());

async function take(events, count) {
  const taken = [];
  for await (const event of events) {
    if (taken.push(event) === count) break;
  }
  events.close();
  return taken;
}

async function put(key) {
  return (await kv.submitAsync('put', { arguments: [key, 'v'] })).getStatus();
}

test('submits and evaluates', async () => {
  await kv.submitTransaction('put', 'greeting', 'hello');
  assert.equal(text(await kv.evaluateTransaction('get', 'greeting')), 'hello');
});

test('endorses, submits and reads an MVCC conflict in the commit status', async () => {
  const endorse = () => kv.newProposal('add', { arguments: ['counter', '5'] }).endorse();
  const [first, second] = [await endorse(), await endorse()];
  assert.equal(text(second.getResult()), '5');
  const won = await (await first.submit()).getStatus();
  const lost = await (await second.submit()).getStatus();
  assert.deepEqual([won.successful, lost.successful, lost.code], [true, false, StatusCode.MVCC_READ_CONFLICT]);
  assert.equal(lost.blockNumber, won.blockNumber + 1n);
});

test("gets a contract's error with its details", async () => {
  await assert.rejects(network.getContract('smallbank').submitTransaction('balance', 'nobody'), (error) => {
    assert.ok(error instanceof EndorseError);
    assert.equal(error.code, grpc.status.ABORTED);
    assert.deepEqual(
      error.details.map(({ mspId, message }) => [mspId, message]),
      [['Org1', 'chaincode response 500, there is no customer nobody']],
    );
    return true;
  });
});

test('follows chaincode events, and resumes from a checkpoint', async () => {
  const statuses = await Promise.all(['a', 'b', 'c'].map(put));
  const startBlock = statuses.map((status) => status.blockNumber).reduce((x, y) => (x < y ? x : y));
  const all = await take(await network.getChaincodeEvents('kv', { startBlock }), 3);
  assert.deepEqual(all.map((event) => `${event.eventName} ${text(event.payload)}`).sort(), ['put a', 'put b', 'put c']);

  const checkpoint = checkpointers.inMemory();
  await checkpoint.checkpointChaincodeEvent(all[0]);
  const resumed = take(await network.getChaincodeEvents('kv', { checkpoint }), 3);
  const later = await put('d');
  assert.deepEqual(
    (await resumed).map((event) => event.transactionId),
    [all[1].transactionId, all[2].transactionId, later.transactionId],
  );
});

test('follows blocks: whole, filtered and with private data', async () => {
  const { blockNumber, transactionId } = await put('e');
  const [genesis] = await take(await network.getBlockEvents({ startBlock: 0n }), 1);
  assert.equal(genesis.getHeader().getNumber(), 0);

  const [filtered] = await take(await network.getFilteredBlockEvents({ startBlock: blockNumber }), 1);
  const [transaction] = filtered.getFilteredTransactionsList();
  assert.deepEqual([transaction.getTxid(), transaction.getTxValidationCode()], [transactionId, StatusCode.VALID]);

  const next = take(await network.getBlockAndPrivateDataEvents({ startBlock: blockNumber + 1n }), 1);
  await put('f');
  assert.equal((await next)[0].getBlock().getHeader().getNumber(), Number(blockNumber) + 1);
});
