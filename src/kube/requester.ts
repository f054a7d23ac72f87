import type { IncomingMessage, OutgoingHttpHeaders } from "node:http";
import type { Clock } from "../runtime/clock.ts";
import type { RawResponse } from "./exchange.ts";
import type { KindGuard } from "./kind-guard.ts";

export interface KubeRequest<Body = string | Buffer> {
  method: string;
  /** With its query. It is sent as it is, after the path of the server's URL. */
  path: string;
  headers?: OutgoingHttpHeaders;
  body?: Body;
  /** For the whole request, retries included. */
  timeoutMs?: number;
  signal?: AbortSignal;
  maxBodyBytes?: number;
}

/** What the views of one resource need of the KubeClient that made them. */
export interface Requester {
  readonly clock: Clock;
  readonly random: () => number;
  readonly kindGuard: KindGuard | undefined;
  text(request: KubeRequest): Promise<RawResponse<string>>;
  json<T>(request: KubeRequest<unknown>): Promise<T>;
  parse<T>(request: KubeRequest<unknown>, response: RawResponse<Buffer | string>): T;
  open(request: KubeRequest): Promise<IncomingMessage>;
}
