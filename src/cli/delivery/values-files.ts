/** `--cluster-values`: a directory with a file for each cluster, and the Secrets that it becomes. */
import { readdir } from "node:fs/promises";
import { join } from "node:path";
import { DNS_LABEL } from "../../api/cluster.ts";
import { type Secret, secretData } from "../../api/core.ts";
import { parseValues } from "../../delivery/revision/cluster-values.ts";
import { InvalidSource } from "../../delivery/revision/errors.ts";
import { SOURCE_LABEL } from "../../delivery/revision/pack.ts";
import { shortNameOf } from "../../delivery/revision/secret-parts.ts";
import { digestOf } from "../../runtime/digest.ts";
import { codeOf, UsageError } from "../../runtime/errors.ts";
import { MIB, readInput, unreadable } from "../input.ts";

const ENDING = /\.(json|yaml|yml)$/i;
/** As many as `clusterValuesFrom` may name. */
const MAX_SECRETS = 100;
const SECRET_BYTES = 960 * 1024;

/** Each cluster's values as JSON, so that a new comment or line end changes nothing. */
export async function readValuesFiles(directory: string): Promise<Map<string, string>> {
  if (directory === "") throw new UsageError("--cluster-values is empty; give it a directory");
  const names = await readdir(directory).catch((error: unknown) => {
    if (codeOf(error) !== "ENOTDIR") throw unreadable(directory, error);
    throw new UsageError(`--cluster-values takes a directory with a file for each cluster, and ${directory} is a file`);
  });
  const values = new Map<string, string>();
  const paths = new Map<string, string>();
  for (const name of names.filter((each) => ENDING.test(each) && !each.startsWith(".")).sort()) {
    const path = join(directory, name);
    const cluster = name.replace(ENDING, "").toLowerCase();
    if (!DNS_LABEL.test(cluster)) throw new UsageError(`${path} is not named for a cluster, as paris.yaml is`);
    if (paths.has(cluster)) throw new UsageError(`${paths.get(cluster)} and ${path} are both for ${cluster}; keep one`);
    paths.set(cluster, path);
    try {
      values.set(cluster, JSON.stringify(parseValues(await readInput(path, MIB / 2), path)));
    } catch (error) {
      throw error instanceof InvalidSource ? new UsageError(error.message) : error;
    }
  }
  if (values.size === 0) throw new UsageError(`${directory} has no .json, .yaml or .yml file, such as paris.yaml`);
  return values;
}

/** Named by their content like a packed source, so that one edit of the Delivery switches to both. */
export function valuesSecrets(
  values: ReadonlyMap<string, string>,
  { name, namespace, partBytes = SECRET_BYTES }: { name: string; namespace: string; partBytes?: number | undefined },
): Secret[] {
  const parts: [cluster: string, json: string][][] = [];
  let roomBytes = 0;
  for (const [cluster, json] of values) {
    const bytes = Buffer.byteLength(JSON.stringify([cluster, json]));
    if (bytes > roomBytes) {
      parts.push([]);
      roomBytes = partBytes;
    }
    parts.at(-1)?.push([cluster, json]);
    roomBytes -= bytes;
  }
  if (parts.length > MAX_SECRETS) {
    throw new UsageError(`the clusters' values need ${parts.length} Secrets, and the limit is ${MAX_SECRETS}`);
  }
  const owner = shortNameOf(name);
  return parts.map((part) => ({
    apiVersion: "v1",
    kind: "Secret",
    metadata: {
      name: `values-${owner}-${digestOf(JSON.stringify(part)).slice(0, 12)}`,
      namespace,
      labels: { [SOURCE_LABEL]: owner },
    },
    immutable: true,
    data: secretData(Object.fromEntries(part)),
  }));
}

/** Whether `--cluster-values` made it, and not the user. */
export function isValuesSecret(secretName: string, delivery: string): boolean {
  return secretName.replace(/-[0-9a-f]{12}$/, "-") === `values-${shortNameOf(delivery)}-`;
}
