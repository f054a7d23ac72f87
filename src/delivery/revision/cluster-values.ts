import { DNS_LABEL } from "../../api/cluster.ts";
import type { Delivery } from "../../api/delivery.ts";
import { ManifestError, parseDocuments } from "../../api/manifests.ts";
import { faithfulScalar } from "../../api/yaml-scalars.ts";
import { isRecord } from "../../runtime/parse.ts";
import { decodeText, EncodingError } from "../../runtime/text.ts";
import { InvalidSource } from "./errors.ts";
import { pacer } from "./pace.ts";
import { readSecret, type SourceSecrets } from "./source-secrets.ts";

export type Values = Record<string, unknown>;

/** No cluster's name has a dot. `kubectl create secret --from-file` keeps a file's ending. */
const FILE_ENDING = /\.(ya?ml|json)$/;

/** Each cluster's values from `clusterValuesFrom`, by its name. */
export async function readClusterValues(
  { spec }: { spec: Pick<Delivery["spec"], "clusterValuesFrom"> },
  secrets: SourceSecrets,
): Promise<Map<string, Values>> {
  const byCluster = new Map<string, Values>();
  const pace = pacer();
  for (const { secretRef } of spec.clusterValuesFrom ?? []) {
    const { data } = await readSecret(secrets, secretRef.name);
    for (const [key, base64] of Object.entries(data ?? {})) {
      const where = `the key ${key} of the Secret ${secretRef.name}`;
      const cluster = key.replace(FILE_ENDING, "");
      if (!DNS_LABEL.test(cluster)) throw new InvalidSource(`${where} cannot be a cluster's name`);
      const values = parseValues(Buffer.from(base64, "base64"), where);
      const earlier = byCluster.get(cluster);
      byCluster.set(cluster, earlier ? overlay(earlier, values) : values);
      await pace(base64.length);
    }
  }
  return byCluster;
}

/** One cluster's values, from YAML or JSON. */
export function parseValues(bytes: Uint8Array, where: string): Values {
  let documents: unknown[];
  try {
    documents = parseDocuments(decodeText(bytes), where, faithfulScalar);
  } catch (error) {
    if (error instanceof EncodingError) throw new InvalidSource(`${where}, ${error.message}`);
    throw error instanceof ManifestError ? new InvalidSource(error.message) : error;
  }
  const [values = {}, ...more] = documents;
  if (!isRecord(values) || more.length > 0) throw new InvalidSource(`${where} must hold one map, such as "region: eu"`);
  // Values travel as JSON, where only text keeps all the digits of a long number.
  return JSON.parse(JSON.stringify(values, (_key, value) => (typeof value === "bigint" ? String(value) : value)));
}

/** Maps merge, and anything else replaces. A null counts as not set. */
export function overlay(below: Values, above: Values): Values {
  const merged = new Map(Object.entries(below));
  for (const [key, value] of Object.entries(above)) {
    const old = merged.get(key);
    merged.set(key, isRecord(old) && isRecord(value) ? overlay(old, value) : value);
  }
  return Object.fromEntries(merged);
}
