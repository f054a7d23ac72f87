/** Makes a revision of a chart and of all that a Delivery says about it. */
import { secretBytes } from "../../api/core.ts";
import { releaseNameSchema } from "../../api/delivery-helm.ts";
import { DELIVERY_DEFAULTS, type DeliverySpec, type Variant } from "../../api/delivery-spec.ts";
import { InvalidSource } from "../revision/errors.ts";
import { type ChartContent, MAX_REVISION_BYTES, MIB, REVISION_FORMAT, type Revision } from "../revision/revision.ts";
import { readSecret, type SourceSecrets } from "../revision/source-secrets.ts";
import { variantsProblem } from "../revision/variants.ts";
import { type Chart, chartFromArchive } from "./chart.ts";
import { quoted } from "./files.ts";
import { DEFAULT_VALUES_KEY, parseHelmValues, valuesDocument } from "./values.ts";

export interface ChartDelivery {
  metadata?: { name: string } | undefined;
  spec: Pick<DeliverySpec, "namespace" | "variants" | "helm">;
}

/** `byVariant` has the variants that name a chart of their own. Throws InvalidSource. */
export async function chartRevision(
  { metadata, spec }: ChartDelivery,
  chart: Chart,
  byVariant: ReadonlyMap<string, Chart>,
  secrets: SourceSecrets,
): Promise<Revision> {
  const { helm = {}, variants = [] } = spec;
  const { releaseName = metadata?.name ?? chart.name, valuesFiles = [] } = helm;
  if (!releaseNameSchema.safeParse(releaseName).success) {
    throw new InvalidSource(`Helm takes no release named ${releaseName}; set helm.releaseName, of up to 53 characters`);
  }
  for (const { name, helmValues = {} } of variants) valuesDocument(helmValues, `helmValues of the variant ${name}`);

  const charts = [...new Set([chart, ...byVariant.values()])];
  const editions: ChartContent["editions"] = [];
  let bytes = 0;
  for (const each of charts) {
    const isOwn = ({ name }: Variant): boolean => (byVariant.get(name) ?? chart) === each;
    const needed = [...valuesFiles, ...filesOf(variants.filter(isOwn))];
    const files = await readValuesFiles(each, needed, filesOf(variants));
    const chosenBy = [...byVariant].flatMap(([name, chosen]) => (chosen === each ? [name] : []));
    editions.push({ name: each.name, version: each.version, tar: each.tar, files, chosenBy });
    bytes += files.reduce((sum, { json }) => sum + json.length, each.tar.length);
    checkChartBytes(bytes);
  }

  const values = helm.values ? [valuesDocument(helm.values, "helm.values")] : [];
  for (const { secretRef } of helm.valuesFrom ?? []) {
    const { name, key = DEFAULT_VALUES_KEY } = secretRef;
    const text = secretBytes(await readSecret(secrets, name), key);
    if (!text) throw new InvalidSource(`the Secret ${name} has no key ${key}`, "MissingSecret");
    const where = `${key} in the Secret ${name}`;
    values.push(valuesDocument(parseHelmValues(text, where), where));
  }

  const revision: Revision = {
    version: REVISION_FORMAT,
    namespace: spec.namespace ?? DELIVERY_DEFAULTS.namespace,
    manifests: [],
    variants,
    chart: { releaseName, editions, valuesFiles, values },
  };
  const problem = variantsProblem(revision);
  if (problem) throw new InvalidSource(problem, "BadVariant");
  return revision;
}

/** For a chart that is in a Secret. */
export async function packedChartRevision(
  delivery: ChartDelivery,
  { tar, source }: { tar: Buffer; source: string },
  secrets: SourceSecrets,
): Promise<{ revision: Revision; source: string }> {
  refuseChartVersions(delivery.spec);
  const chart = await chartFromArchive(tar, source);
  const revision = await chartRevision(delivery, chart, new Map(), secrets);
  return { revision, source: `${chart.name} ${chart.version} from ${source}` };
}

/** For a chart that has no other versions. */
export function refuseChartVersions({ variants = [] }: ChartDelivery["spec"]): void {
  const name = variants.find(({ chartVersion }) => chartVersion !== undefined)?.name;
  if (name) throw new InvalidSource(`the variant ${name} has a chartVersion, which needs source.chart`, "BadVariant");
}

/** For a source that has turned out to be manifests, where they would do nothing. */
export function refuseHelmFields({ helm, variants = [] }: ChartDelivery["spec"]): void {
  if (helm) throw new InvalidSource("spec.helm is set, but the source is not a chart; --unset helm takes it back");
  const variant = variants.find((each) => each.helmValues ?? each.valuesFiles ?? each.chartVersion);
  if (variant) {
    throw new InvalidSource(`the variant ${variant.name} is for a chart, but the source is not one`, "BadVariant");
  }
}

/** Of all the charts of one revision. */
export function checkChartBytes(bytes: number): void {
  if (bytes <= MAX_REVISION_BYTES) return;
  throw new InvalidSource(`the charts come to more than the limit of ${MAX_REVISION_BYTES / MIB} MiB`, "TooLarge");
}

function filesOf(variants: readonly Variant[]): string[] {
  return variants.flatMap(({ valuesFiles = [] }) => valuesFiles);
}

/** The `possible` ones are needed only by a cluster that matches several variants, if there is one. */
async function readValuesFiles(
  chart: Chart,
  needed: readonly string[],
  possible: readonly string[],
): Promise<{ path: string; json: string }[]> {
  const files: { path: string; json: string }[] = [];
  for (const path of new Set([...needed, ...possible])) {
    if (/^-|[\\\p{Cc}]/u.test(path)) throw new InvalidSource(`${quoted(path)} cannot be the path of a values file`);
    const bytes = await chart.file(path);
    const where = `${path} of ${chart.name} ${chart.version}`;
    if (bytes) files.push({ path, json: valuesDocument(parseHelmValues(bytes, where), where) });
    else if (needed.includes(path)) throw new InvalidSource(`there is no values file ${where}`);
  }
  return files;
}
