import { type LabelSelector, requirementsOf } from "./label-selector.ts";

/** In the syntax of kubectl's -l. */
export function labelSelectorText(selector: LabelSelector): string {
  const terms = requirementsOf(selector).map(({ key, operator, values = [] }) => {
    if (operator === "Exists") return key;
    if (operator === "DoesNotExist") return `!${key}`;
    if (values.length === 1) return `${key}${operator === "In" ? "=" : "!="}${values[0]}`;
    return `${key} ${operator.toLowerCase()} (${values.join(",")})`;
  });
  return terms.join(",");
}
