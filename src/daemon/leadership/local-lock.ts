/** Locks among one machine's processes. They are Linux's abstract sockets, which the kernel frees when a holder dies. */
import { once } from "node:events";
import { readFileSync, readlinkSync } from "node:fs";
import { connect, createServer } from "node:net";
import { digestOf } from "../../runtime/digest.ts";
import { codeOf } from "../../runtime/errors.ts";

const ANSWER_MS = 1000;
/** Versions of Node.js pad a shorter address differently. */
const ADDRESS_BYTES = 107;

const addressOf = (key: string): string => `\0clustercontroller-${digestOf(key)}`.padEnd(ADDRESS_BYTES, "-");

/** Equal for processes that see each other's locks, as a pod's containers do. Undefined where there are no locks. */
export function lockScope(): string | undefined {
  try {
    return digestOf(readFileSync("/proc/sys/kernel/random/boot_id", "utf8") + readlinkSync("/proc/self/ns/net"));
  } catch {
    return undefined;
  }
}

/** Holds the lock until the signal aborts, and tells `holder` to whoever asks. */
export async function lock(key: string, holder: string, signal: AbortSignal): Promise<"ours" | "taken" | "no locks"> {
  const server = createServer((socket) => socket.on("error", () => {}).end(holder, () => socket.destroy()));
  try {
    await once(server.listen({ path: addressOf(key), signal }).unref(), "listening", { signal });
    server.on("error", () => {});
    return "ours";
  } catch (error) {
    return codeOf(error) === "EADDRINUSE" ? "taken" : "no locks";
  }
}

/** What the holder says of itself: empty if it is frozen, and undefined if there is none. */
export function holderOf(key: string): Promise<string | undefined> {
  return new Promise((resolve) => {
    const socket = connect(addressOf(key)).setTimeout(ANSWER_MS);
    const end = (holder: string | undefined): void => {
      socket.destroy();
      resolve(holder);
    };
    socket.on("data", (data) => end(data.toString().replace(/[^ -~]/g, "")));
    socket.on("error", (error) => end(codeOf(error) === "EAGAIN" ? "" : undefined));
    socket.on("timeout", () => end("")).on("end", () => end(""));
  });
}
