/** The flags of `deliver` for a chart. */
import { type Command, Option } from "commander";
import type { Secret } from "../../api/core.ts";
import { type ChartSource, type HelmSpec, releaseNameSchema } from "../../api/delivery-helm.ts";
import type { DeliverySpec } from "../../api/delivery-spec.ts";
import { checkChartName, checkRange, repositoryUrl } from "../../delivery/chart/address.ts";
import { MAX_VALUES_FILE_BYTES, parseHelmValues } from "../../delivery/chart/values.ts";
import { overlay, type Values } from "../../delivery/revision/cluster-values.ts";
import { UsageError } from "../../runtime/errors.ts";
import { inputName, readInput } from "../input.ts";
import { parseSettings } from "./helm-set.ts";
import { changedValues, type ValuesChange, type ValuesOwner } from "./helm-values.ts";

const URL_START = /^[a-z][a-z0-9+.-]*:\/\//i;
const OTHER_SOURCES = ["filename", "kustomize", "git"];

export interface ChartFlags {
  chart?: string;
  repo?: string;
  version?: string;
  chartSecret?: string;
  releaseName?: string;
  values?: string[];
  set?: string[];
  setString?: string[];
  setJson?: string[];
}

export interface HelmChange {
  releaseName?: string | undefined;
  values?: ValuesChange | undefined;
}

export function addChartFlags(command: Command): Command {
  const ofSource = (flags: string, text: string): Option => new Option(flags, text).conflicts(OTHER_SOURCES);
  const more = (text: string, previous: string[] = []): string[] => [...previous, text];
  return command
    .addOption(ofSource("--chart <ref>", "a Helm chart: a directory, a .tgz, https://REPO/NAME or oci://REPO/NAME"))
    .addOption(ofSource("--repo <url>", "its repository, if --chart is only a name"))
    .addOption(ofSource("--version <range>", "its version, or a range to follow (at first: the newest stable)"))
    .addOption(ofSource("--chart-secret <name>", "the Secret with the repository's login or ca.crt"))
    .option("--release-name <name>", "of the Helm release (at first: NAME)")
    .option("--values <file>", "a file of Helm values, in place of the earlier files; may be repeated", more)
    .option("--set <key=value>", "Helm values, beside those set earlier; may be repeated", more)
    .option("--set-string <key=value>", "the same, as text", more)
    .option("--set-json <key=value>", "the same, as JSON", more);
}

/** The path of a chart on this machine. */
export function localChartOf({ chart, repo }: ChartFlags): string | undefined {
  return repo === undefined && !URL_START.test(chart ?? "") ? chart : undefined;
}

/** Undefined if the flags say nothing of a repository. Throws InvalidSource too. */
export function readChartChange(flags: ChartFlags): Partial<ChartSource> | undefined {
  const { chart, repo, version, chartSecret } = flags;
  for (const [flag, value] of Object.entries({ chart, repo, version, "chart-secret": chartSecret })) {
    if (value === "") throw new UsageError(`--${flag} is empty`);
  }
  const isLocal = localChartOf(flags) !== undefined;
  if (isLocal && (version ?? chartSecret) !== undefined) {
    throw new UsageError(
      "--version and --chart-secret are for a chart in a repository, and this one is on this machine",
    );
  }
  if (isLocal) return undefined;
  const named = chart !== undefined && repo === undefined ? partsOf(chart) : { repository: repo, name: chart };
  if (version !== undefined && "version" in named)
    throw new UsageError("--chart has a version already; drop --version");
  const change = defined({ version, ...named, secretRef: chartSecret ? { name: chartSecret } : undefined });
  if (change?.repository !== undefined) repositoryUrl(change.repository);
  if (change?.name !== undefined) checkChartName(change.name);
  if (change?.version !== undefined) checkRange(change.version);
  return change;
}

/** It keeps what is not named. But credentials do not follow to another server, nor a version to another chart. */
export function changedChartSource(change: Partial<ChartSource>, before: ChartSource | undefined): ChartSource {
  const { repository = before?.repository, name = before?.name } = change;
  if (repository === undefined || name === undefined) {
    throw new UsageError("this needs a chart in a repository, as in --chart oci://registry.example.com/charts/shop");
  }
  const { secretRef, version, ...kept } = before ?? {};
  const serverOf = (url = ""): string => url.split("/", 3).join("/");
  return {
    ...kept,
    ...(secretRef && serverOf(repository) === serverOf(before?.repository) && { secretRef }),
    ...(version !== undefined && name === before?.name && { version }),
    ...change,
    repository,
    name,
  };
}

/** Throws InvalidSource too. */
export async function readHelmChange(flags: ChartFlags, anew: boolean): Promise<HelmChange | undefined> {
  const { releaseName, values: paths, set = [], setString = [], setJson = [] } = flags;
  if (releaseName !== undefined && !releaseNameSchema.safeParse(releaseName).success) {
    throw new UsageError("--release-name takes up to 53 small letters, digits, dashes and dots");
  }
  let files: Values | undefined;
  for (const path of paths ?? []) {
    if (path === "") throw new UsageError("--values is empty; give it a file");
    files = overlay(files ?? {}, parseHelmValues(await readInput(path, MAX_VALUES_FILE_BYTES), inputName(path)));
  }
  const settings = [
    ...setJson.flatMap((text) => parseSettings(text, "--set-json")),
    ...set.flatMap((text) => parseSettings(text, "--set")),
    ...setString.flatMap((text) => parseSettings(text, "--set-string")),
  ];
  return defined({ releaseName, values: files || settings.length > 0 || anew ? { files, settings, anew } : undefined });
}

export async function changedHelm(
  { releaseName, values }: HelmChange,
  before: DeliverySpec["helm"],
  owner: ValuesOwner,
): Promise<{ helm: HelmSpec | undefined; secrets: Secret[] }> {
  const { secrets = [], ...from } = values ? await changedValues(values, before?.valuesFrom, owner) : {};
  return { helm: defined({ ...before, ...(releaseName && { releaseName }), ...from }), secrets };
}

function partsOf(url: string): { repository: string; name: string; version?: string } {
  const [, repository, name, tag] = /^([^/]+\/\/.+)\/([^/:]+)(?::([^/]+))?\/?$/.exec(url) ?? [];
  if (repository === undefined || name === undefined || /\.(tgz|yaml)$/.test(name)) {
    throw new UsageError(
      "--chart takes the repository's URL and then the chart's name, as in https://charts.example.com/shop",
    );
  }
  return { repository, name, ...(tag !== undefined && { version: tag.replaceAll("_", "+") }) };
}

/** Without the fields that are undefined, or undefined if that is all of them. */
function defined<T extends object>(fields: T): { [K in keyof T]?: NonNullable<T[K]> } | undefined {
  const kept = Object.entries(fields).filter(([, value]) => value !== undefined);
  return kept.length > 0 ? (Object.fromEntries(kept) as { [K in keyof T]?: NonNullable<T[K]> }) : undefined;
}
