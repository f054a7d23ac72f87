import { Agent, type ClientRequestArgs } from "node:http";
import type { Duplex } from "node:stream";
import type { Connection } from "../kube/connection.ts";
import type { Streams } from "./streams.ts";

/** The stream service that hands HTTP requests to a cluster's API server. */
export const API_SERVICE = "api";

/** Keeps a name such as `123` from being read as an IP address. No resolver ever sees it. */
const HOST_SUFFIX = ".cluster";

/** A new stream costs a TLS handshake over every hop, so idle ones are kept, though for less long than the service does. */
const POOLING = { keepAlive: true, maxFreeSockets: 8, timeout: 60_000 };

/** The tree as a transport for the Kubernetes client. All its connections share one pool of streams. */
export class ApiTransport extends Agent {
  readonly #streams: Streams;

  constructor(streams: Streams) {
    super(POOLING);
    this.#streams = streams;
  }

  /** A way to a cluster's API server. The headers tell its daemon whom we speak for. */
  connection(cluster: string, headers: Record<string, string>): Connection {
    return {
      server: `http://${cluster}${HOST_SUFFIX}`,
      contextName: cluster,
      requestOptions: async () => ({ agent: this, headers }),
      refused: () => {},
      close: () => {},
    };
  }

  override createConnection(
    { host }: ClientRequestArgs,
    done?: (error: Error | null, socket: Duplex) => void,
  ): undefined {
    this.#streams.dial(host?.slice(0, -HOST_SUFFIX.length) ?? "", API_SERVICE).then(
      (socket) => {
        // A pooled stream that the other end has finished must leave the pool.
        socket.allowHalfOpen = false;
        done?.(null, socket);
      },
      (error: Error) => done?.(error, undefined as never),
    );
    return undefined;
  }
}
