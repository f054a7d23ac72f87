import { promisify } from "node:util";
import { gunzip } from "node:zlib";
import type { KubeClient } from "../../kube/client.ts";
import { apiErrorOf } from "../../kube/errors.ts";
import { codeOf } from "../../runtime/errors.ts";

const MAX_ANSWER_MIB = 128;
const MAX_ANSWER_BYTES = MAX_ANSWER_MIB * 2 ** 20;

interface Answer {
  /** Empty when the server says that nothing has changed. */
  text: string;
  unchanged: boolean;
  etag: string | undefined;
}

/** A GET in one cluster. A refusal is an ApiError. */
export type Read = (path: string, headers: Record<string, string>) => Promise<Answer>;

/** Asks for compressed answers, since an edge site's uplink is the narrowest part of the way. */
export function reader(client: KubeClient, prefix: string, bounds: { signal?: AbortSignal; timeoutMs: number }): Read {
  const tooLarge = (): Error => new Error(`an answer is over ${MAX_ANSWER_MIB} MiB; pass a smaller --chunk-size`);
  return async (path, headers) => {
    const response = await client.request({
      ...bounds,
      method: "GET",
      path: prefix + path,
      headers: { ...headers, "accept-encoding": "gzip" },
      maxBodyBytes: MAX_ANSWER_BYTES,
    });
    if (response.truncated) throw tooLarge();
    let { body } = response;
    if (response.headers["content-encoding"] === "gzip" && body.length > 0) {
      body = await promisify(gunzip)(body, { maxOutputLength: MAX_ANSWER_BYTES }).catch((error: unknown) => {
        throw codeOf(error) === "ERR_BUFFER_TOO_LARGE" ? tooLarge() : error;
      });
    }
    if (response.status !== 200 && response.status !== 304) throw apiErrorOf({ ...response, body });
    return { text: body.toString(), unchanged: response.status === 304, etag: response.headers.etag };
  };
}
