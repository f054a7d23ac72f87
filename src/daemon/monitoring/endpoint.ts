import { once } from "node:events";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { ROOT } from "../../api/cluster.ts";
import { withoutQuery } from "../../api/request-url.ts";
import { FatalError, messageOf } from "../../runtime/errors.ts";
import type { Meter } from "../../runtime/meter.ts";
import type { Runtime } from "../../runtime/runtime.ts";
import { VERSION } from "../../runtime/version.ts";
import type { ListenAddress } from "../../tunnel/address.ts";
import type { DaemonOptions } from "../options.ts";
import type { Phase } from "../phase.ts";
import { PrometheusMeter } from "./registry.ts";

const MAX_CONNECTIONS = 256;
/** A connection that is silent for this long is closed. */
const IDLE_MS = 10_000;
/** A trouble that passes within this many heartbeat intervals leaves the daemon ready. */
const GRACE_HEARTBEATS = 6;
const TEXT = "text/plain; charset=utf-8";

interface Monitoring {
  meter: Meter;
  close(): void;
}

/**
 * Serves /healthz, /readyz and /metrics. Liveness depends on neither the parent nor the API server, since a restart
 * would mend neither. A relay that is cut off from either stays ready too, to keep its children.
 */
export async function serveMonitoring(
  address: ListenAddress,
  { name, standalone, listen, heartbeatMs }: DaemonOptions,
  { log, signal, troubles }: Runtime,
  phase: () => Phase,
): Promise<Monitoring> {
  const meter = new PrometheusMeter();
  const role = standalone ? "standalone" : name === ROOT ? "root" : "member";
  meter.sample("build_info", signal, () => [[{ version: VERSION, role }, 1]]);
  meter.sample("active", signal, () => [[{}, Number(phase() === "active")]]);

  const isRelay = role === "member" && listen !== undefined;
  const readiness = (): [status: number, body: string] => {
    const lasting = troubles?.lasting(GRACE_HEARTBEATS * heartbeatMs) ?? [];
    const causes = new Set(lasting.filter(({ isOutage }) => !(isOutage && isRelay)).map(({ text }) => text));
    const isReady = (phase() === "active" || phase() === "standby") && causes.size === 0;
    return [isReady ? 200 : 503, `${[phase(), ...causes].join("\n")}\n`];
  };

  const answer = async ({ method, url = "" }: IncomingMessage, response: ServerResponse): Promise<void> => {
    const send = (status: number, body: string, type: string = TEXT): void =>
      void response.writeHead(status, { "content-type": type, allow: "GET, HEAD" }).end(body);
    const path = withoutQuery(url);
    if (method !== "GET" && method !== "HEAD") send(405, "only GET is served\n");
    else if (path === "/healthz") send(200, "ok\n");
    else if (path === "/readyz") send(...readiness());
    else if (path === "/metrics") send(200, await meter.registry.metrics(), meter.registry.contentType);
    else send(404, "try /healthz, /readyz or /metrics\n");
  };
  const server = createServer((request, response) => {
    answer(request, response).catch((error: unknown) => response.writeHead(500).end(messageOf(error)));
  });
  server.maxConnections = MAX_CONNECTIONS;
  server.timeout = IDLE_MS;
  await once(server.listen(address), "listening").catch((error: unknown) => {
    throw new FatalError(`cannot listen at --metrics-listen: ${messageOf(error)}`);
  });
  server.on("error", (error) => log.debug({ cause: messageOf(error) }, "cannot accept a scrape"));
  log.info({ port: (server.address() as AddressInfo).port }, "serving metrics");
  return { meter, close: () => server.close().closeAllConnections() };
}
