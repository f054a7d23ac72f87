import { ApiService } from "../gateway/api-service.ts";
import { Gateway } from "../gateway/gateway.ts";
import { unpublish } from "../gateway/publication.ts";
import { GATEWAY_SECRET, openGatewayServer } from "../gateway/server.ts";
import type { ApiTransport } from "../tree/api-transport.ts";
import type { Directory } from "../tree/membership/directory.ts";
import type { Streams } from "../tree/streams.ts";
import type { Tree } from "../tree/tree.ts";
import type { Setting } from "./setting.ts";

/** Opens the gateway's port, if it has one. What it gives starts the gateway, and the `api` service of every daemon. */
export async function prepareGateway(
  { options: { gateway, namespace }, runtime, client, safekeeping }: Setting,
  directory: Directory | undefined,
  hasSource: (user: string) => boolean,
): Promise<(tree: Tree, streams: Streams, transport: ApiTransport) => void> {
  const server = gateway && client && (await openGatewayServer(gateway, { client, namespace }, runtime));
  if (server && !gateway.files) await safekeeping.keepSecret(GATEWAY_SECRET);
  if (client && !gateway) void unpublish(client, namespace, runtime);
  return (tree, streams, transport) => {
    const service = new ApiService(tree, streams, client, hasSource);
    if (!server || !client) return;
    const front = new Gateway(tree, { client, directory, transport, service, prefix: server.prefix });
    server.serve((call) => front.handle(call));
  };
}
