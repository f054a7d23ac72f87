/** `--chart`: a chart on this machine, or the name of one in a repository. */
import { realpath, stat } from "node:fs/promises";
import { parse } from "node:path";
import { type Chart, chartFromArchive, chartFromDirectory } from "../../delivery/chart/chart.ts";
import { MAX_CHART_BYTES } from "../../delivery/chart/files.ts";
import { InvalidSource } from "../../delivery/revision/errors.ts";
import { UsageError } from "../../runtime/errors.ts";
import { readInput, unreadable } from "../input.ts";

export async function readLocalChart(path: string): Promise<Chart> {
  if (path === "") throw new UsageError("--chart is empty; give it a directory, a .tgz or a URL");
  const stats = await stat(path).catch((error: unknown) => {
    throw unreadable(path, error);
  });
  try {
    if (!stats.isDirectory()) return await chartFromArchive(await readInput(path, MAX_CHART_BYTES), path);
    const directory = await realpath(path);
    return await chartFromDirectory(directory, {
      where: path,
      root: parse(directory).root,
      fetchDependency: async ({ name }) => {
        throw new InvalidSource(`${path} lacks its dependency ${name}; run: helm dependency build ${path}`);
      },
    });
  } catch (error) {
    throw error instanceof InvalidSource ? new UsageError(error.message) : error;
  }
}
