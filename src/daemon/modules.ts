import { ROOT } from "../api/cluster.ts";
import type { Kind } from "../api/kind.ts";
import type { Obedience } from "../commands/commands.ts";
import { openCommandStore } from "../commands/origin/kubernetes.ts";
import { Origin } from "../commands/origin/origin.ts";
import { secretsOf } from "../commands/origin/secrets.ts";
import type { KubeClient } from "../kube/client.ts";
import { FatalError } from "../runtime/errors.ts";
import { keepTrying } from "../runtime/retry.ts";
import { Directory } from "../tree/membership/directory.ts";
import { fleetOf } from "../tree/membership/fleet.ts";
import { Mirror, otherKeeper } from "../tree/membership/mirror.ts";
import { awaitWitnesses } from "../tree/membership/witnesses.ts";
import type { Tree } from "../tree/tree.ts";
import { kindsByPart } from "./kinds.ts";
import type { Setting } from "./setting.ts";

/** The modules that will run, with their CRDs installed and their caches synced. */
export interface Modules {
  /** The Cluster objects that this daemon keeps. The root and each origin have them. */
  directory: Directory | undefined;
  start(tree: Tree, obedience: Obedience): void;
}

export async function prepareModules(setting: Setting): Promise<Modules> {
  const { options, runtime, client } = setting;
  const isRoot = options.name === ROOT;
  const wantsCommands = options.modules.has("commands");
  const directory = client && (isRoot || wantsCommands) ? await openDirectory(setting, client) : undefined;
  if (isRoot && !directory) {
    throw new FatalError("the root cannot run: another product installed the CRD clusters.clustercontroller.io");
  }
  const isOrigin =
    client && directory && wantsCommands && (await hasKinds(setting, "commands", kindsByPart(options).origin));
  const secrets = client && secretsOf(client, options);
  const store = isOrigin ? await openCommandStore(client, runtime) : undefined;

  return {
    directory,
    start(tree, obedience) {
      if (!directory) return;
      const mirror = isRoot ? undefined : new Mirror(tree, directory);
      const hasWitnesses = isRoot ? awaitWitnesses(tree, directory) : undefined;
      const isComplete = (): boolean =>
        mirror?.complete ?? (directory.get(ROOT) !== undefined && hasWitnesses?.() === true);
      if (store) new Origin(tree, { ...obedience, store, secrets, fleet: fleetOf(directory, isComplete) });
    },
  };
}

async function openDirectory(setting: Setting, client: KubeClient): Promise<Directory | undefined> {
  const { options, runtime } = setting;
  if (!(await hasKinds(setting, "commands", kindsByPart(options).directory))) return undefined;
  const keeper =
    options.name === ROOT
      ? undefined
      : await keepTrying("list clusters", runtime, () => otherKeeper(client, options.name));
  if (keeper !== undefined) {
    runtime.log.warn(
      { module: "commands", keeper },
      "a module is off: another daemon keeps this API's Cluster objects",
    );
    return undefined;
  }
  const directory = new Directory(client, runtime);
  await directory.cache.whenSynced();
  return directory;
}

/** Installs them. False, with a message, if another product has. */
export async function hasKinds({ crds, runtime }: Setting, module: string, kinds: Kind[]): Promise<boolean> {
  if (!crds) return false;
  const { foreign } = await keepTrying("install the CRDs", runtime, () => crds.install(kinds));
  if (foreign.length > 0)
    runtime.log.warn({ module, crds: foreign }, "a module is off: another product installed its CRDs");
  return foreign.length === 0;
}
