import type { Variant } from "../../api/delivery-spec.ts";
import { compileSelector, type Selector, SelectorError } from "../../api/selector.ts";
import { hasUnsafeInteger } from "../../apply/manifest.ts";
import { RenderError } from "./errors.ts";
import { trialFill } from "./fill.ts";
import { formProblem, patchesOf, patchProblem } from "./patches.ts";
import type { Revision } from "./revision.ts";

/** A variant chooses among clusters that are selected already, so its labels may only exclude. */
export function selectorOf({ clusterSelector, clusterLabelSelector }: Variant): Selector {
  return compileSelector({ clusterSelector: clusterSelector ?? (clusterLabelSelector && "*"), clusterLabelSelector });
}

/** What is wrong with a revision's variants, whichever clusters they are for. */
export function variantsProblem(revision: Revision): string | undefined {
  const names = new Set<string>();
  for (const variant of revision.variants) {
    if (names.has(variant.name)) return `two variants are named ${variant.name}`;
    names.add(variant.name);
    const choices = revision.chart?.editions ?? revision.layouts ?? [];
    if (variant.path !== undefined && !choices.some(({ chosenBy }) => chosenBy.includes(variant.name))) {
      return `the variant ${variant.name} has a path, but the source is not a git repository`;
    }
    try {
      selectorOf(variant);
      for (const patch of patchesOf(revision, variant)) {
        const problem = revision.chart ? formProblem(patch) : patchProblem(patch);
        if (problem) return problem;
        if (hasUnsafeInteger(JSON.stringify({ patch: patch.body }))) {
          return `${patch.label} has an integer beyond 2^53, which would lose digits`;
        }
        trialFill({ patch: patch.body });
      }
    } catch (error) {
      if (!(error instanceof SelectorError || error instanceof RenderError)) throw error;
      return `the variant ${variant.name}: ${error.message}`;
    }
  }
  return undefined;
}
