import { realpath, stat } from "node:fs/promises";
import { parse } from "node:path";
import { type Chart, chartFromArchive, chartFromDirectory } from "../../delivery/chart/chart.ts";
import { MAX_CHART_BYTES } from "../../delivery/chart/files.ts";
import { publicDependencies } from "../../delivery/chart/repository.ts";
import { codeOf, UsageError } from "../../runtime/errors.ts";
import { readInput, unreadable } from "../input.ts";

/** A directory or a .tgz. Throws InvalidSource too. */
export async function readLocalChart(path: string): Promise<Chart> {
  const stats = await stat(path).catch((error: unknown) => {
    if (codeOf(error) !== "ENOENT") throw unreadable(path, error);
    throw new UsageError(`there is no ${path}; for a chart in a repository, give https://REPO/NAME or oci://REPO/NAME`);
  });
  if (!stats.isDirectory()) return chartFromArchive(await readInput(path, MAX_CHART_BYTES), path);
  const directory = await realpath(path);
  const fetchDependency = publicDependencies(new AbortController().signal);
  // As for `helm dependency build`, a file:// dependency may be anywhere on the user's own machine.
  return chartFromDirectory(directory, { where: path, root: parse(directory).root, fetchDependency });
}
