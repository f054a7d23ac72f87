import { Agent } from "../advertise/agent.ts";
import { Collector } from "../advertise/collector.ts";
import { FleetFigures } from "../advertise/fleet-figures.ts";
import { type Outlet, Reporter } from "../advertise/reporter.ts";
import { keepSummary } from "../advertise/summary.ts";
import type { Kind } from "../api/kind.ts";
import { peerings } from "../api/peering.ts";
import { Informer } from "../kube/informer.ts";
import { ReportRelay } from "../messaging/report-relay.ts";
import type { ModuleName } from "./flags.ts";
import { kindsByPart } from "./kinds.ts";
import { hasKinds } from "./modules.ts";
import { prepareOffload } from "./offload.ts";
import { runPeering } from "./peering.ts";
import type { InTree, Setting } from "./setting.ts";

/** The modules that share resources. They also run without a tree. */
interface Sharing {
  start(inTree: InTree | undefined): void;
  /** Whether a Source names this user. */
  hasSource(user: string): boolean;
}

export async function prepareSharing(setting: Setting): Promise<Sharing> {
  const { options, runtime, client } = setting;
  const runs = async (module: ModuleName, kinds: Kind[]): Promise<boolean> =>
    !!client && options.modules.has(module) && (await hasKinds(setting, module, kinds));
  const needed = kindsByPart(options);
  const [advertises, summarises, offloads, peers] = await Promise.all([
    runs("advertise", needed.agent),
    // Apart, because where Admiralty keeps the ClusterSummary, the Advertisement is still ours to keep.
    runs("advertise", needed.summary),
    runs("offload", needed.offload),
    runs("peering", needed.peering),
  ]);
  const offload = client && offloads ? await prepareOffload(setting, client) : undefined;

  return {
    hasSource: (user) => offload?.hasSource(user) ?? false,
    start(inTree) {
      const { outlet, figures } = (inTree && relayFigures(inTree)) ?? {};
      // The root may still have figures from when the module was on.
      if (!advertises) outlet?.publish({});
      if (client && peers) runPeering(setting, client, { inTree, figures, hasItsBasis: advertises && offloads });
      if (!client || !(advertises || summarises || offload)) return;
      const collector = new Collector(client, runtime);
      if (advertises) {
        const watched = inTree && peers ? new Informer(client.resource(peerings), runtime) : undefined;
        const isRoot = inTree?.tree.identity.isRoot ?? false;
        new Agent({ client, collector, outlet, peerings: watched, isRoot }, runtime);
      }
      const summarise = (annotations: Record<string, string>): void =>
        keepSummary(client, collector, annotations, runtime);
      if (offload) offload.start(inTree?.transport, summarise);
      else if (summarises) summarise({});
    },
  };
}

/** Every daemon relays the figures of others, and the root stores them, whatever their own modules. */
function relayFigures({ tree, directory }: InTree): { outlet: Outlet; figures?: FleetFigures } {
  const relay = new ReportRelay(tree);
  return {
    ...(tree.identity.isRoot && directory && { figures: new FleetFigures(tree, directory, relay) }),
    outlet: new Reporter(tree, relay),
  };
}
