import type { RequestOptions } from "node:http";

/** A way to reach one API server, as someone. */
export interface Connection {
  /** The server's URL. Its path, if any, goes before the path of every request. */
  readonly server: string;
  readonly contextName: string;
  /** `requestOptions` may wait for a person, within a limit of its own. That time is not the request's. */
  readonly waitsForLogin?: boolean;
  /** The `agent` and `headers` for the next request, with any TLS options that the agent cannot hold. */
  requestOptions(): Promise<ConnectionOptions>;
  /** The server answered 401 to these, so fresh credentials are needed. */
  refused(options: ConnectionOptions): void;
  /** Lets go of idle sockets. Requests in flight finish, and a later one connects anew, so clients may share it. */
  close(): void;
}

export type ConnectionOptions = Omit<RequestOptions, "headers"> & { headers: Record<string, string | string[]> };
