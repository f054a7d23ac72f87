import { isRecord } from "../runtime/parse.ts";

/** What an answer has in place of a secret. It is not base64, so no API server takes it for a Secret's data. */
export const PLACEHOLDER = "(REDACTED)";
/** What 0.1.0 has there. It is base64, so only we can keep it from replacing a password. */
const OLD_PLACEHOLDER = "REDACTED";

/** A cheap test, which spares parsing nearly every body. */
export function mentionsPlaceholder(text: string): boolean {
  return text.includes(OLD_PLACEHOLDER);
}

/** Whether a Secret in this document, at any depth, has a placeholder for a value. */
export function holdsPlaceholder(document: unknown): boolean {
  for (const pending = [document]; pending.length > 0; ) {
    const value = pending.pop();
    if (isRecord(value) && value.kind === "Secret" && setsPlaceholder(value)) return true;
    if (typeof value === "object" && value !== null) for (const inner of Object.values(value)) pending.push(inner);
  }
  return false;
}

/** The same for a Secret, or a patch of one, that need not say its kind. */
export function setsPlaceholder(document: unknown): boolean {
  const isOrHasOne = (value: unknown): boolean =>
    (isRecord(value) ? Object.values(value) : [value]).some((one) => one === PLACEHOLDER || one === OLD_PLACEHOLDER);
  if (!Array.isArray(document)) return isRecord(document) && [document.data, document.stringData].some(isOrHasOne);
  return document
    .filter(isRecord)
    .some(
      ({ op, path, value }) => op !== "test" && /^\/(data|stringData)(\/|$)/.test(String(path)) && isOrHasOne(value),
    );
}
