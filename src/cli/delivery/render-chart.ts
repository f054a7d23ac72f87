/** A chart as one cluster would get it, as far as that can be told without the cluster. */
import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { manifestJson, parseDocuments } from "../../api/manifests.ts";
import type { ChartGoal } from "../../apply/helm/ports.ts";
import { fieldsOf } from "../../apply/manifest.ts";
import { overlay, type Values } from "../../delivery/revision/cluster-values.ts";
import { isRecord } from "../../runtime/parse.ts";
import { ProgramFailed, ProgramMissing, runProgram, withClosedDirectory } from "../../runtime/program.ts";

/** A schema may name files and URLs, which Helm would read with this user's rights. */
const FLAGS = ["--values=values.json", "--include-crds", "--skip-tests", "--skip-schema-validation"];

export function mergedValues({ values }: ChartGoal): Values {
  return values.map(fieldsOf).reduce(overlay, {});
}

/** Each object as JSON text. */
export async function templated(goal: ChartGoal): Promise<string[]> {
  const output = await withClosedDirectory(async (directory) => {
    await writeFile(join(directory, "chart.tgz"), goal.archive);
    await writeFile(join(directory, "values.json"), JSON.stringify(mergedValues(goal)));
    const args = ["template", `--namespace=${goal.namespace}`, ...FLAGS, "--", goal.releaseName, "chart.tgz"];
    return runProgram("helm", args, { directory, signal: new AbortController().signal }).catch(explain);
  });
  const objects = parseDocuments(output.toString(), "what Helm rendered").filter(isRecord).map(manifestJson);
  return goal.patches?.apply(objects) ?? objects;
}

function explain(error: unknown): never {
  if (error instanceof ProgramMissing) {
    throw new Error("to render a chart takes helm on the PATH; --helm-values prints the values without it");
  }
  if (!(error instanceof ProgramFailed)) throw error;
  const said = /^Error: (.*?)(\n\n|$(?!\n))/ms.exec(error.stderr)?.[1] ?? error.message;
  throw new Error(`Helm cannot render the chart: ${said.replace(/\s+/g, " ").slice(0, 2000)}`);
}
