// Copies bytes from one port to another. It takes off some layers of TLS, puts on others, and does nothing else.
import { readFileSync, writeFileSync } from "node:fs";
import { type AddressInfo, createConnection, createServer, type Socket } from "node:net";
import { connect, createSecureContext, TLSSocket } from "node:tls";

export interface Pipe {
  cert: string;
  key: string;
  layersIn: number;
  layersOut: number;
  toPort: number;
  /** Gets the port on which it listens. */
  portFile: string;
}

const { cert, key, layersIn, layersOut, toPort, portFile }: Pipe = JSON.parse(
  readFileSync(process.argv[2] ?? "", "utf8"),
);
// It buffers as much as the end of a stream does.
const tls = { secureContext: createSecureContext({ cert, key, ca: [] }), highWaterMark: 128 * 1024 };

const server = createServer({ noDelay: true }, (accepted) => {
  let near: Socket = accepted;
  let far = createConnection({ host: "127.0.0.1", port: toPort, noDelay: true });
  for (let layer = 0; layer < layersIn; layer++) near = new TLSSocket(near, { ...tls, isServer: true });
  for (let layer = 0; layer < layersOut; layer++) far = connect({ ...tls, socket: far, rejectUnauthorized: false });
  near.on("error", () => far.destroy()).pipe(far);
  far.on("error", () => near.destroy()).pipe(near);
});
server.listen(0, "127.0.0.1", () => writeFileSync(portFile, String((server.address() as AddressInfo).port)));
