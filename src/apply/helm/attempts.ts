/** A chart that takes the whole container down would do so again after each restart. So each attempt is recorded first. */
import { ChartError, type ReleaseBook, type ReleaseState } from "./ports.ts";
import { type Site, takeTurn } from "./site.ts";

export const MAX_CRASHES = 2;
const REMEMBERED = 8;

/**
 * Runs work that renders a chart, in turn. It calls `rendered` when that part is over, since a power cut during a
 * hook is not the chart's doing.
 */
export async function attempting<T>(
  { turns, survived }: Site,
  { id, book, signal }: { id: string; book: ReleaseBook; signal: AbortSignal },
  work: (rendered: () => Promise<void>) => Promise<T>,
): Promise<T> {
  const crashesIn = ({ attempts }: ReleaseState): number => (survived.has(id) ? 0 : (attempts[id] ?? 0));
  const endTurn = await takeTurn(crashesIn(book.release) > 0 ? turns.suspect : turns.render, signal);
  try {
    await book.amendRelease((state) => {
      signal.throwIfAborted();
      const crashes = crashesIn(state);
      if (crashes >= MAX_CRASHES) {
        const message = `the daemon died ${crashes} times while Helm rendered this chart; give it more memory, and retry`;
        throw new ChartError("SetAside", message, { isLasting: true });
      }
      return { ...state, attempts: { ...attemptsWithout(id, state), [id]: crashes + 1 } };
    });
  } catch (error) {
    endTurn();
    throw error;
  }
  survived.delete(id);

  let ending: Promise<void> | undefined;
  const rendered = (): Promise<void> => {
    endTurn();
    ending ??= book
      .amendRelease((state) => (id in state.attempts ? { ...state, attempts: attemptsWithout(id, state) } : state))
      .catch(() => void survived.add(id));
    return ending;
  };
  try {
    return await work(rendered);
  } finally {
    await rendered();
  }
}

function attemptsWithout(id: string, { attempts }: ReleaseState): ReleaseState["attempts"] {
  const others = Object.entries(attempts).filter(([other]) => other !== id);
  return Object.fromEntries(others.slice(1 - REMEMBERED));
}
