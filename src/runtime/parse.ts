import * as z from "zod";

/** Input from outside is not what it must be. */
export class MalformedInput extends Error {}

/** Checks a value from outside. The error names the first field that is wrong, and never quotes the input. */
export function parseValue<T>(schema: z.ZodType<T>, value: unknown, what: string): T {
  const parsed = schema.safeParse(value);
  if (parsed.success) return parsed.data;
  const issue = parsed.error.issues[0];
  const field = issue?.path.length ? `${issue.path.join(".").slice(0, 100)}: ` : "";
  throw new MalformedInput(`${what} is malformed (${field}${issue?.message.slice(0, 200)})`);
}

export function parseJson<T>(schema: z.ZodType<T>, text: string, what: string): T {
  const value = jsonOrUndefined(text);
  if (value === undefined) throw new MalformedInput(`${what} is not JSON`);
  return parseValue(schema, value, what);
}

export function jsonOrUndefined(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

export function isRecord(value: unknown): value is Record<string, unknown> {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

/** An array from a peer. Unlike `z.array` it stops at the first bad item, so that a flood of them costs nothing. */
export function listOf<T>(item: z.ZodType<T>, most: number): z.ZodType<T[]> {
  return z.unknown().transform((value, context) => {
    if (!Array.isArray(value) || value.length > most) {
      context.addIssue(`expected a list of at most ${most}`);
      return z.NEVER;
    }
    const items: T[] = [];
    for (const element of value) {
      const parsed = item.safeParse(element);
      if (!parsed.success) {
        const [issue] = parsed.error.issues;
        context.addIssue({ code: "custom", message: issue?.message, path: [items.length, ...(issue?.path ?? [])] });
        return z.NEVER;
      }
      items.push(parsed.data);
    }
    return items;
  });
}

/** The API server writes an unset time as null, and drops it from a custom resource. Without them the two compare equal. */
export function withoutNulls<T>(value: T): T {
  return JSON.parse(JSON.stringify(value, (_key, inner) => inner ?? undefined));
}
