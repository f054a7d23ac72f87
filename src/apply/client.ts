import { TransportError } from "../kube/errors.ts";
import type { RawResponse } from "../kube/exchange.ts";

export interface Call {
  method: string;
  path: string;
  body?: string | undefined;
  contentType?: string | undefined;
  /** For a request that must end before the work's own time is up. */
  timeoutMs?: number | undefined;
  signal?: AbortSignal | undefined;
}

/** The way to one cluster's API, for one piece of work. All its requests share one time-out. */
export interface ApplyClient {
  readonly isOver: boolean;
  readonly timeoutMessage: string;
  /** Monotonic. */
  nowMs(): number;
  leftMs(): number;
  /** Throws if no whole answer came. */
  send(call: Call): Promise<RawResponse>;
  /** Resolves to false if the time is up. */
  pause(delayMs: number): Promise<boolean>;
  /** Why `send` threw. */
  explain(error: unknown): string;
}

export function wasNeverSent(error: unknown): boolean {
  return error instanceof TransportError && !error.maybeSent;
}

export function mayHaveArrived(error: unknown): boolean {
  return error instanceof TransportError && error.maybeSent;
}

export function isSuccess({ status }: RawResponse): boolean {
  return status >= 200 && status < 300;
}
