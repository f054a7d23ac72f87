import { expect } from "vitest";
import { type Fleet, sharedFleet } from "../../support/fleet.ts";
import { chartDirectoryOf, helm, historyOf } from "./charts.ts";

export const OK = { code: 0 };
export const said = (code: number, words: RegExp) => ({ code, stdout: expect.stringMatching(words) });
/** For a wait that includes a run of Helm. */
export const PATIENT = { timeoutMs: 90_000 };

/** A root and paris, each with an API server, for the tests of one file. */
export function chartFleet() {
  // With these heartbeats, a machine that is only busy drops no link.
  const flags = ["--heartbeat-interval=10s"];
  const fleet = sharedFleet({
    root: { flags: ["--modules=delivery", ...flags] },
    paris: { controlPlane: true, flags: ["--modules=none", ...flags] },
  });
  return { fleet, delivery: (name: string) => deliveryIn(fleet, name) };
}

/** A delivery whose release and namespace have its name. */
function deliveryIn(fleet: Fleet, name: string) {
  const cli = (line: string) => fleet.cli(line.split(" "));
  const kubectl = (line: string, cluster = "paris") =>
    fleet.controlPlane(cluster).kubectl([...line.split(" "), `--namespace=${name}`]);
  return {
    cli,
    kubectl,
    deliver: (files, flags = "paris") => cli(`deliver ${name} ${flags} -n ${name} --chart ${chartDirectoryOf(files)}`),
    patch: (spec: object) =>
      fleet.kubectl([
        "patch",
        "-n=clustercontroller-system",
        "dlv",
        name,
        "--type=merge",
        `-p=${JSON.stringify({ spec })}`,
      ]),
    colour: (cluster = "paris") => kubectl("get configmap settings -o=jsonpath={.data.colour}", cluster),
    password: (cluster = "paris") => kubectl("get secret password -o=jsonpath={.metadata.uid},{.data}", cluster),
    configMaps: async () => (await kubectl("get configmaps -o=name")).match(/(?<=\/).+/g) ?? [],
    helm: (...args: string[]) => helm(fleet.controlPlane("paris").kubeconfig, name, ...args),
    history: () => historyOf(fleet.controlPlane("paris").kubeconfig, name, name),
  };
}
