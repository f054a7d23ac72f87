import { FleetFigures } from "../advertise/fleet-figures.ts";
import { Reporter } from "../advertise/reporter.ts";
import type { Obedience } from "../commands/commands.ts";
import { ApiService } from "../gateway/api-service.ts";
import { unpublish } from "../gateway/publication.ts";
import { ReportRelay } from "../messaging/report-relay.ts";
import { ApiTransport } from "../tree/api-transport.ts";
import { Streams } from "../tree/streams.ts";
import type { Tree } from "../tree/tree.ts";
import type { InTree, Shared } from "./features/feature.ts";
import type { Role, Setting } from "./setting.ts";

/** What every daemon carries and serves for others, whatever its features. The root also stores their figures. */
export function startRelays(
  { options, runtime, client }: Setting,
  { tree, role, obedience }: { tree: Tree; role: Role; obedience: Obedience },
  shared: Shared,
): InTree {
  const streams = new Streams(tree, role.secureContext);
  const transport = new ApiTransport(streams);
  runtime.signal.addEventListener("abort", () => transport.destroy());
  const service = new ApiService(tree, streams, client, (user) => shared.hasSource?.(user) ?? false);
  if (client && !options.gateway) void unpublish(client, options.namespace, runtime);
  const reports = new ReportRelay(tree);
  const figures =
    tree.identity.isRoot && shared.directory ? new FleetFigures(tree, shared.directory, reports) : undefined;
  const outlet = new Reporter(tree, reports);
  // The root may still have figures from when the module was on.
  if (!options.modules.has("advertise")) outlet.publish({});
  return { tree, obedience, streams, transport, service, outlet, figures };
}
