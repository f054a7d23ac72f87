import type { Variant } from "../../api/delivery-spec.ts";
import { type ChartContent, withSortedKeys } from "./revision.ts";

export interface ChartChoice {
  edition: ChartContent["editions"][number] | undefined;
  /** Of values, with their placeholders. A later one wins. */
  documents: string[];
  /** A values file that the edition lacks. */
  missing: string | undefined;
}

/** What a cluster gets that matches these variants. The last that names a chart of its own decides which. */
export function chosenBy(chart: ChartContent, variants: readonly Variant[]): ChartChoice {
  const own = variants.flatMap(({ name }) => chart.editions.filter((each) => each.chosenBy.includes(name)));
  const edition = own.at(-1) ?? chart.editions[0];
  let missing: string | undefined;
  const inFiles = (paths: readonly string[] = []): string[] =>
    paths.flatMap((path) => {
      const file = edition?.files.find((each) => each.path === path);
      if (!file) missing ??= path;
      return file ? [file.json] : [];
    });
  const documents = [...inFiles(chart.valuesFiles), ...chart.values];
  for (const { valuesFiles, helmValues } of variants) {
    documents.push(...inFiles(valuesFiles), ...(helmValues ? [JSON.stringify(withSortedKeys(helmValues))] : []));
  }
  return { edition, documents, missing };
}
