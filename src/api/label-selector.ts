import * as z from "zod";
import { UsageError } from "../runtime/errors.ts";

const MAX_REQUIREMENTS = 64;
const MAX_VALUES = 1000;

const requirementSchema = z.object({
  key: z.string().describe("The label's key."),
  operator: z.enum(["In", "NotIn", "Exists", "DoesNotExist"]).describe("How the label relates to the values."),
  values: z.array(z.string()).max(MAX_VALUES).optional().describe("At least one for In and NotIn. Otherwise none."),
});
export type Requirement = z.infer<typeof requirementSchema>;

export const labelSelectorSchema = z
  .object({
    matchLabels: z.record(z.string(), z.string()).optional().describe("Labels that must all have these values."),
    matchExpressions: z
      .array(requirementSchema)
      .max(MAX_REQUIREMENTS)
      .optional()
      .describe("Requirements that must all hold."),
  })
  .meta({ "x-kubernetes-map-type": "atomic" });
export type LabelSelector = z.infer<typeof labelSelectorSchema>;

export type Labels = Readonly<Record<string, string>>;

const NAME = /^[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$/;
const NAME_RULE = 'up to 63 letters, digits, "-", "_" and ".", with a letter or digit at each end';
const DOMAIN_PART = /^[a-z0-9]([-a-z0-9]*[a-z0-9])?$/;

export function labelKeyProblem(key: string): string | undefined {
  const slash = key.indexOf("/");
  const prefix = key.slice(0, Math.max(slash, 0));
  if (slash >= 0 && (prefix.length > 253 || !prefix.split(".").every((part) => DOMAIN_PART.test(part)))) {
    return `the label key ${JSON.stringify(key)} needs a lower-case domain before its "/", such as example.com/tier`;
  }
  return NAME.test(key.slice(slash + 1)) ? undefined : `the label key ${JSON.stringify(key)} must be ${NAME_RULE}`;
}

export function labelValueProblem(value: string): string | undefined {
  return value === "" || NAME.test(value) ? undefined : `the label value ${JSON.stringify(value)} must be ${NAME_RULE}`;
}

/** The selector as one list. All of it must hold. */
export function requirementsOf({ matchLabels = {}, matchExpressions = [] }: LabelSelector): Requirement[] {
  const equalities = Object.entries(matchLabels).map(
    ([key, value]): Requirement => ({ key, operator: "In", values: [value] }),
  );
  return [...equalities, ...matchExpressions];
}

/** Why Kubernetes would refuse this selector, if it would. */
export function labelSelectorProblem(selector: LabelSelector): string | undefined {
  const requirements = requirementsOf(selector);
  if (requirements.length > MAX_REQUIREMENTS)
    return `a label selector may have ${MAX_REQUIREMENTS} requirements at most`;
  for (const { key, operator, values = [] } of requirements) {
    const problem = labelKeyProblem(key) ?? values.map(labelValueProblem).find(Boolean);
    if (problem) return problem;
    const takesValues = operator === "In" || operator === "NotIn";
    if (takesValues && values.length === 0) return `${operator} on the label ${key} needs at least one value`;
    if (!takesValues && values.length > 0) return `${operator} on the label ${key} takes no values`;
    if (values.length > MAX_VALUES) return `${operator} on the label ${key} may have ${MAX_VALUES} values at most`;
  }
  return undefined;
}

/** As in Kubernetes, an empty selector matches everything, and NotIn holds where the label is absent. */
export function labelMatcher(selector: LabelSelector): (labels: Labels | undefined) => boolean {
  const requirements = requirementsOf(selector).map(({ key, operator, values }) => ({
    key,
    values: operator === "In" || operator === "NotIn" ? new Set(values) : undefined,
    wanted: operator === "In" || operator === "Exists",
  }));
  return (labels = {}) =>
    requirements.every(({ key, values, wanted }) => {
      const value = Object.hasOwn(labels, key) ? labels[key] : undefined;
      return (value !== undefined && (values?.has(value) ?? true)) === wanted;
    });
}

/** Reads the syntax of kubectl's -l: `tier=edge,zone in (a,b),!canary`. */
export function parseLabelSelector(text: string): LabelSelector {
  const matchLabels = new Map<string, string>();
  const matchExpressions: Requirement[] = [];
  for (const term of text.match(/(?:\([^()]*\)|[^,])+/g) ?? []) {
    if (term.trim() === "") continue;
    const requirement = parseRequirement(term.trim());
    const [value, ...more] = requirement.operator === "In" ? (requirement.values ?? []) : [];
    if (value !== undefined && more.length === 0 && !matchLabels.has(requirement.key)) {
      matchLabels.set(requirement.key, value);
    } else {
      matchExpressions.push(requirement);
    }
  }
  const selector = {
    ...(matchLabels.size > 0 && { matchLabels: Object.fromEntries(matchLabels) }),
    ...(matchExpressions.length > 0 && { matchExpressions }),
  };
  const problem = labelSelectorProblem(selector);
  if (problem) throw new UsageError(problem);
  return selector;
}

function parseRequirement(term: string): Requirement {
  const [, absent, bareKey] = /^(!\s*)?([^\s!=()<>]+)$/.exec(term) ?? [];
  if (bareKey) return { key: bareKey, operator: absent ? "DoesNotExist" : "Exists" };

  const [, key, sign, value = ""] = /^([^\s!=()]+)\s*(==|!=|=)\s*(\S*)$/.exec(term) ?? [];
  if (key) return { key, operator: sign === "!=" ? "NotIn" : "In", values: [value] };

  const [, setKey, word, list = ""] = /^([^\s!=()]+)\s+(in|notin)\s*\(([^()]*)\)$/.exec(term) ?? [];
  if (setKey) {
    const values = list.trim() === "" ? [] : list.split(",").map((item) => item.trim());
    return { key: setKey, operator: word === "in" ? "In" : "NotIn", values };
  }
  throw new UsageError(
    `${JSON.stringify(term)} is not a label requirement; write key=value, key!=value, key in (a,b), key notin (a,b), key or !key`,
  );
}
