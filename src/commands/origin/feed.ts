/** When a run reads its Secret. */
import { type Content, readContent } from "./content.ts";
import type { Plan } from "./plan.ts";
import type { Secrets } from "./ports.ts";
import type { Run } from "./run.ts";

/** How often a run that its Secret holds up reads it again. A watch would keep every Secret of the namespace in memory. */
export const SECRET_RECHECK_MS = 1000;

/** A run keeps the content that it has, whatever becomes of the Secret, until it is retried. */
export async function contentFor(
  secrets: Secrets | undefined,
  plan: Plan,
  run: Run | undefined,
  retry: string | undefined,
): Promise<Content | undefined> {
  if (!plan.source) return undefined;
  const isRetried = retry !== undefined && retry !== run?.retry;
  if (run?.content && !run.obstacle && !isRetried) return run.content;
  return readContent(secrets, plan, plan.source, run?.content);
}
