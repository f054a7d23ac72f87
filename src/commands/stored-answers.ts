/** A cluster keeps a write's answer for as long as its origin may ask again. This is how it learns that it need not. */
import * as z from "zod";
import { listOf, parseValue } from "../runtime/parse.ts";
import type { Tree } from "../tree/tree.ts";

const SERVICE = "stored";
export const ANSWERS_PER_QUESTION = 256;

const answerSchema = z.object({ run: z.string().max(128), attempt: z.int().min(0) });
export type AnswerRef = z.infer<typeof answerSchema>;
const questionSchema = listOf(answerSchema, ANSWERS_PER_QUESTION);
const replySchema = listOf(z.boolean(), ANSWERS_PER_QUESTION);

export function serveStoredAnswers({ requests }: Tree, needs: (cluster: string, answer: AnswerRef) => boolean): void {
  requests.serve(SERVICE, (body, from) =>
    parseValue(questionSchema, body, "the question").map((answer) => !needs(from, answer)),
  );
}

/**
 * Those of this cluster's answers that the origin has stored, or has no more use for. The reply is not signed: a relay
 * that lies can only lose the body of an answer, which it could drop anyway. Throws if the origin does not say.
 */
export async function storedAmong<T extends AnswerRef>(
  { requests }: Tree,
  origin: string,
  answers: readonly T[],
): Promise<T[]> {
  const question = answers.map(({ run, attempt }) => ({ run, attempt }));
  const reply = parseValue(replySchema, await requests.call(origin, SERVICE, question), "the origin's reply");
  return answers.filter((_, index) => reply[index]);
}
