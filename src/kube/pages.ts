/** Lists in pages that are sized by their weight, since the API server can limit only their count. */

import { apiErrorOf, TransportError } from "./errors.ts";
import type { RawResponse } from "./exchange.ts";
import type { KubeRequest, Requester } from "./requester.ts";

const FIRST_ITEMS = 32;
const MAX_ITEMS = 500;
/** A few small objects say little of those that follow. */
const MAX_GROWTH = 8;
const TARGET_BYTES = 4 * 1024 * 1024;
/** A page of several objects is given up at this size. One object alone may be as large as any answer. */
const MAX_BYTES = 16 * 1024 * 1024;

export interface Page<T> {
  items: T[];
  /** The same for every page of one list. A watch from it misses no change to any of them. */
  resourceVersion: string;
}

interface List<T> {
  items?: T[] | null;
  metadata?: { resourceVersion?: string; continue?: string };
}

/** `requestFor` gives the request for one page. No page has more than `maxItems`. */
export async function* pagesOf<T>(
  client: Requester,
  requestFor: (limit: number, token: string | undefined) => KubeRequest,
  maxItems = MAX_ITEMS,
): AsyncGenerator<Page<T>> {
  let ceiling = maxItems;
  let limit = Math.min(FIRST_ITEMS, ceiling);
  let token: string | undefined;
  let resourceVersion: string | undefined;
  let hasJustExpired = false;
  for (;;) {
    const request = { ...requestFor(limit, token), ...(limit > 1 && { maxBodyBytes: MAX_BYTES }) };
    const response = await client.text(request).catch((error: unknown) => {
      if (limit > 1 && error instanceof TransportError && error.timedOut && error.maybeSent) return undefined;
      throw error;
    });
    if (!response || (limit > 1 && response.status === 504)) {
      // One object tells a slow link from a dead server at the cost of one more wait, where halving would take nine.
      ceiling = Math.ceil(limit / 2);
      limit = 1;
      continue;
    }
    if (limit > 1 && response.truncated) {
      limit = Math.ceil(limit / 2);
      continue;
    }
    if (response.status === 410 && token && !hasJustExpired) {
      // The snapshot was compacted. To begin again could take as long, so go on in today's objects, as the server offers.
      token = offeredToken(response);
      hasJustExpired = true;
      if (token) continue;
    }
    const { items, metadata } = client.parse<List<T>>(request, response);
    hasJustExpired = false;
    token = metadata?.continue;
    resourceVersion ??= metadata?.resourceVersion ?? "";
    const bytes = Buffer.byteLength(response.body);
    const fitting = items?.length ? Math.floor((items.length * TARGET_BYTES) / bytes) : limit;
    limit = Math.max(1, Math.min(fitting, limit * MAX_GROWTH, ceiling));
    yield { items: items ?? [], resourceVersion };
    if (!token) return;
  }
}

function offeredToken(response: RawResponse<string>): string | undefined {
  try {
    return (JSON.parse(response.body) as List<never>).metadata?.continue;
  } catch {
    throw apiErrorOf({ ...response, body: Buffer.from(response.body) });
  }
}
