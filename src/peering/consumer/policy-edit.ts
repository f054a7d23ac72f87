import type { AdvertisementPolicy } from "../../api/peering.ts";
import { compileSelector } from "../../api/selector.ts";
import { splitTerms } from "../../api/selector-globs.ts";
import { rulesOf } from "./policy.ts";

type Spec = NonNullable<AdvertisementPolicy["spec"]>;
export type Answer = "accept" | "refuse";

export interface Sender {
  name: string;
  /** Its home path, if it is known to have one. */
  path: string | undefined;
}

/** The policy's spec with this answer for one sender, and the same as before for all others. Throws if it cannot be said. */
export function withAnswer(policy: AdvertisementPolicy, answer: Answer, sender: Sender): Spec {
  // An edit could not take effect in a policy that cannot be read.
  rulesOf(policy);
  const { accept = "", refuse = "", ...rest } = policy.spec ?? {};
  const [accepts, refuses] =
    answer === "accept"
      ? [including(accept, sender, answer), excluding(refuse, sender)]
      : [
          selectorOf(splitTerms(accept).filter((term) => term.toLowerCase() !== sender.name)),
          including(refuse, sender, answer),
        ];
  return { ...rest, ...(accepts && { accept: accepts }), ...(refuses && { refuse: refuses }) };
}

function including(selector: string, sender: Sender, field: Answer): string {
  const terms = splitTerms(selector).filter((term) => term.toLowerCase() !== `!${sender.name}`);
  const isNamed = terms.some((term) => term.toLowerCase() === sender.name);
  const edited = selectorOf(isNamed ? terms : [...terms, sender.name]);
  if (matches(edited, sender)) return edited;
  throw new Error(`${field}: a "!" glob in "${selector}" leaves ${sender.name} out, and wins over any name`);
}

function excluding(selector: string, sender: Sender): string {
  const terms = splitTerms(selector).filter((term) => ![sender.name, `!${sender.name}`].includes(term.toLowerCase()));
  const rest = selectorOf(terms);
  // A glob of paths may come to match a sender that moves, or that has not connected yet.
  return rest.includes("/") || matches(rest, sender) ? `${rest}, !${sender.name}` : rest;
}

/** Exclusions alone select nothing, and are not a valid selector. */
function selectorOf(terms: readonly string[]): string {
  return terms.every((term) => term.startsWith("!")) ? "" : terms.join(", ");
}

function matches(selector: string, { name, path = name }: Sender): boolean {
  return selector !== "" && compileSelector({ clusterSelector: selector }).matches({ name, path });
}
