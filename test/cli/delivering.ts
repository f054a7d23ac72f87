import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect } from "vitest";
import { DEFAULT_NAMESPACE, secrets } from "../../src/api/core.ts";
import { deliveries } from "../../src/api/delivery.ts";
import { SOURCE_LABEL } from "../../src/delivery/revision/pack.ts";
import { sharedFleet } from "../support/fleet.ts";
import { scratchDir } from "../support/scratch.ts";

export const configMap = (name, text = "one") =>
  `---\n${JSON.stringify({ apiVersion: "v1", kind: "ConfigMap", metadata: { name }, data: { text } })}\n`;
export const ended = (code, said) => ({ code, stderr: expect.stringMatching(said) });

export function directoryOf(files) {
  const dir = scratchDir("files");
  for (const [name, text] of Object.entries(files)) writeFileSync(join(dir, name), text);
  return dir;
}

/** A root and paris, each with an API server, for the tests of one file. */
export function deliveringFleet() {
  const fleet = sharedFleet({ paris: { controlPlane: true } });
  const listPacked = (name) =>
    fleet.client.resource(secrets, DEFAULT_NAMESPACE).list({ labelSelector: `${SOURCE_LABEL}=${name}` });
  return {
    fleet,
    cli: (line: string, input = undefined) => fleet.cli(line.split(" "), { input }),
    stored: (name) => fleet.client.resource(deliveries, DEFAULT_NAMESPACE).get(name),
    packed: async (name) => (await listPacked(name)).map(({ metadata }) => metadata.name),
    textIn: (cluster, name) =>
      fleet.controlPlane(cluster).kubectl(["get", "configmap", name, "--ignore-not-found", "-o=jsonpath={.data.text}"]),
  };
}
