import { clusterControllers } from "../api/cluster-controller.ts";
import type { KubeClient } from "../kube/client.ts";
import { ApiError } from "../kube/errors.ts";
import { loadResults } from "../views/results.ts";
import { listOf, resultsOf } from "./commands.ts";
import type { Observer } from "./observer.ts";
import type { CommandList, CommandResults, TreeView } from "./protocol.ts";
import { sharingOf } from "./sharing.ts";
import { FleetTree } from "./tree.ts";

const OBJECT_NAME = /^[a-z0-9][-.a-z0-9]{0,252}$/;

export type Route = (query: URLSearchParams) => unknown;

/** What the page may ask, by path. Nothing here writes, or passes a request on. */
export function routesOf(client: KubeClient, observer: Observer): Map<string, Route> {
  let drawn: { revision: number; tree: FleetTree } | undefined;

  const tree = (query: URLSearchParams): TreeView => {
    const revision = observer.pulse.revisions.tree;
    if (drawn?.revision !== revision) drawn = { revision, tree: new FleetTree(observer.clusters.values()) };
    const pairs = [...(query.get("show") ?? "").matchAll(/(?:^|,)([^,:]+):(\d{1,6})/g)];
    const show = new Map(pairs.map(([, name = "", count]) => [name, Number(count)]));
    const view = drawn.tree.view({ selector: query.get("selector") ?? "", labels: query.get("labels") ?? "", show });
    return { ...view, problem: observer.clusters.problem };
  };
  const commands = (): CommandList => ({ ...listOf(observer.commands.values()), problem: observer.commands.problem });
  const results = async (query: URLSearchParams): Promise<CommandResults> => {
    const name = query.get("name") ?? "";
    const command = OBJECT_NAME.test(name) ? await client.resource(clusterControllers).get(name) : undefined;
    if (!command) throw new ApiError(404, "NotFound", "there is no such command");
    return resultsOf(command, await loadResults(client, command));
  };

  return new Map<string, Route>([
    ["/api/access", () => ({})],
    ["/api/tree", tree],
    ["/api/commands", commands],
    ["/api/results", results],
    ["/api/sharing", () => sharingOf(observer)],
  ]);
}
