// Connects Fabric's own client, unmodified, to the network whose connection.json is named by CONNECTION.
import { createPrivateKey } from 'node:crypto';
import { readFileSync } from 'node:fs';
import * as grpc from '@grpc/grpc-js';
import { connect, hash, signers } from '@hyperledger/fabric-gateway';

const connection = JSON.parse(readFileSync(process.env.CONNECTION));
export const client = new grpc.Client(connection.endpoint, grpc.credentials.createSsl(readFileSync(connection.tls_ca)), {
  'grpc.enable_http_proxy': 0,
});
const gateway = connect({
  client,
  identity: { mspId: connection.msp_id, credentials: readFileSync(connection.certificate) },
  signer: signers.newPrivateKeySigner(createPrivateKey(readFileSync(connection.private_key))),
  hash: hash.sha256,
});
export const network = gateway.getNetwork(connection.channel);
