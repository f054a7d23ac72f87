import { type IncomingMessage, type Server, ServerResponse } from "node:http";
import type { Socket } from "node:net";
import { systemClock } from "../runtime/clock.ts";
import { messageOf } from "../runtime/errors.ts";
import { type Logger, quietWarnings } from "../runtime/log.ts";
import { ApiError } from "./errors.ts";

/** One request to answer. An upgrade has a response too, so that it is refused like any other. */
export interface Call {
  request: IncomingMessage;
  response: ServerResponse;
  isUpgrade: boolean;
}

/** Gives a server's requests and upgrades to one handler. An ApiError that it throws is sent as a Status. */
export function handleCalls(server: Server, log: Logger, handle: (call: Call) => Promise<void>): void {
  const warn = quietWarnings(log, systemClock);
  const run = (call: Call): void => {
    handle(call).catch((error: unknown) => {
      if (!(error instanceof ApiError)) warn({ cause: messageOf(error) }, "a request failed");
      refuse(
        call,
        error instanceof ApiError ? error : new ApiError(500, "InternalError", "an internal error occurred"),
      );
    });
  };
  server.on("request", (request, response) => run({ request, response, isUpgrade: false }));
  server.on("upgrade", (request: IncomingMessage, socket: Socket, head: Buffer) => {
    socket.on("error", () => socket.destroy());
    const response = new ServerResponse(request);
    try {
      response.assignSocket(socket);
    } catch {
      // It was sent while an earlier request was still being answered.
      socket.destroy();
      return;
    }
    if (head.length > 0) socket.unshift(head);
    // Nothing parses this socket any more, so after any answer but 101 it must carry nothing else.
    response.shouldKeepAlive = false;
    response.once("finish", () => socket.destroySoon());
    socket.on("drain", () => response.emit("drain"));
    run({ request, response, isUpgrade: true });
  });
}

/** A `Warning` header, which kubectl prints. */
export function warningHeader(text: string): string {
  return `299 - ${JSON.stringify(text.slice(0, 1000).replace(/[^ -~]/g, "?"))}`;
}

function refuse({ request, response }: Call, { status: code, reason, message, retryAfterMs }: ApiError): void {
  if (response.headersSent) {
    response.destroy();
    return;
  }
  const body = Buffer.from(
    JSON.stringify({ kind: "Status", apiVersion: "v1", metadata: {}, status: "Failure", message, reason, code }),
  );
  // kubectl begins with discovery, and does not show the body of a refusal there.
  if (/\/apis?(\?|$)/.test(request.url ?? "")) response.setHeader("warning", warningHeader(message));
  if (retryAfterMs !== undefined) response.setHeader("retry-after", Math.ceil(retryAfterMs / 1000));
  response.writeHead(code, { "content-type": "application/json", "content-length": body.length }).end(body);
}
