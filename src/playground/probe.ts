import http from "node:http";
import https from "node:https";

const PROBE_TIMEOUT_MS = 5000;

/** Whether a server that may still be starting answers a GET with 200. */
export function answersOk(url: string, options: https.RequestOptions = {}): Promise<boolean> {
  return new Promise((resolve) => {
    const { get } = url.startsWith("https:") ? https : http;
    get(url, { ...options, agent: false, signal: AbortSignal.timeout(PROBE_TIMEOUT_MS) }, (response) => {
      response.resume();
      resolve(response.statusCode === 200);
    }).on("error", () => resolve(false));
  });
}
