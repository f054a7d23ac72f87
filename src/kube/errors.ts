import type { IncomingHttpHeaders } from "node:http";

const MAX_QUOTED_CHARS = 300;

/** The API server answered, and the answer was no. */
export class ApiError extends Error {
  override readonly name = "ApiError";
  readonly status: number;
  /** The Status's reason, such as `AlreadyExists`. Empty when the answer came from something else, such as a proxy. */
  readonly reason: string;
  readonly retryAfterMs: number | undefined;

  constructor(status: number, reason: string, message: string, retryAfterMs?: number) {
    super(message);
    this.status = status;
    this.reason = reason;
    this.retryAfterMs = retryAfterMs;
  }
}

interface TransportFailure {
  timedOut: boolean;
  /** False only when the request surely never left, so that even a write may be sent again. */
  maybeSent: boolean;
  /** The other end had closed the kept-alive connection that the request was given. */
  staleSocket?: boolean;
  cause?: unknown;
}

/** No whole answer came. */
export class TransportError extends Error {
  override readonly name = "TransportError";
  readonly timedOut: boolean;
  readonly maybeSent: boolean;
  readonly staleSocket: boolean;

  constructor(message: string, { timedOut, maybeSent, staleSocket = false, cause }: TransportFailure) {
    super(message, { cause });
    this.timedOut = timedOut;
    this.maybeSent = maybeSent;
    this.staleSocket = staleSocket;
  }
}

/** The error that a refusal stands for, whether or not its body is a Status. */
export function apiErrorOf(response: { status: number; headers: IncomingHttpHeaders; body: Buffer }): ApiError {
  const text = response.body.toString();
  const { reason, message } = parseStatus(text);
  const quoted = text.slice(0, MAX_QUOTED_CHARS).replace(/[\s\p{Cc}]+/gu, " ");
  return new ApiError(
    response.status,
    typeof reason === "string" ? reason : "",
    typeof message === "string" && message ? message : `HTTP ${response.status} ${quoted}`.trim(),
    retryAfterMs(response.headers),
  );
}

function parseStatus(text: string): { reason?: unknown; message?: unknown } {
  try {
    return JSON.parse(text) ?? {};
  } catch {
    return {};
  }
}

/** Kubernetes gives Retry-After in seconds, never as a date. */
export function retryAfterMs(headers: IncomingHttpHeaders): number | undefined {
  const seconds = headers["retry-after"];
  return seconds !== undefined && /^\d+$/.test(seconds) ? Number(seconds) * 1000 : undefined;
}

export function isForbidden(error: unknown): error is ApiError & { status: 403 } {
  return error instanceof ApiError && error.status === 403;
}

export function isNotFound(error: unknown): boolean {
  return error instanceof ApiError && error.status === 404;
}

/** Someone else wrote first: the object has changed, or already exists. */
export function isConflict(error: unknown): boolean {
  return error instanceof ApiError && error.status === 409;
}

/** The same request may work later. This does not say that the first one had no effect. */
export function isTransient(error: unknown): boolean {
  if (error instanceof ApiError) return error.status === 408 || error.status === 429 || error.status >= 500;
  return error instanceof TransportError;
}
