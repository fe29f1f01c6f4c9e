// Submits the calls on standard input in turn, and prints what came of each: its result and event, or its error.
import { readFileSync } from 'node:fs';
import { client, network } from './network.mjs';

const { calls, transientData } = JSON.parse(readFileSync(0));
const text = (bytes) => Buffer.from(bytes).toString();

async function outcome({ contract, script, hasEvent }) {
  const submitted = await network.getContract(contract).submitAsync(script, { transientData });
  const { code, blockNumber } = await submitted.getStatus();
  const found = { code, result: text(submitted.getResult()) };
  if (!hasEvent) return found;
  const events = await network.getChaincodeEvents(contract, { startBlock: blockNumber });
  const { value } = await events[Symbol.asyncIterator]().next();
  events.close();
  return { ...found, event: [value.eventName, text(value.payload)] };
}

const failure = (error) => ({ error: error.details?.[0]?.message ?? error.message });
for (const call of calls) console.log(JSON.stringify(await outcome(call).catch(failure)));
client.close();
