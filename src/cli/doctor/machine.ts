import { once } from "node:events";
import { access, constants, stat, statfs } from "node:fs/promises";
import { connect } from "node:net";
import { dirname, resolve } from "node:path";
import { codeOf, messageOf } from "../../runtime/errors.ts";
import { type Finding, fail, inTime, ok, type Patience, warn } from "./finding.ts";

const MiB = 1024 * 1024;
/** Room for the ledger to record some dozens of the largest results. */
const LOW_SPACE_BYTES = 16 * MiB;

/** It connects and sends nothing, since any request could be a command to a shim. */
export async function checkShim(path: string, patience: Patience): Promise<Finding> {
  const socket = connect({ path });
  try {
    await inTime(patience, (signal) => once(socket, "connect", { signal }));
    return ok("shim", `${path} accepts connections`);
  } catch (error) {
    switch (codeOf(error)) {
      case "ENOENT":
        return fail("shim", `there is no socket at ${path}`, "start the shim, or correct --remote-shim-endpoint");
      case "EACCES":
        return fail("shim", `this user may not use ${path}`, "let the daemon's user write to the socket");
      default:
        return fail("shim", `nothing answers at ${path}: ${messageOf(error)}`, "start the shim again");
    }
  } finally {
    socket.destroy();
  }
}

/** It asks the kernel whether a write would be allowed, and makes none. */
export async function checkStateDirectory(path: string, patience: Patience): Promise<Finding> {
  const directory = resolve(path);
  try {
    return await inTime(patience, async () => {
      const existing = await nearestExisting(directory);
      if (!(await stat(existing)).isDirectory()) throw new Error(`${existing} is not a directory`);
      await access(existing, constants.R_OK | constants.W_OK | constants.X_OK);
      const { bavail, bsize, blocks } = await statfs(existing);
      const freeBytes = bavail * bsize;
      // Some file systems report no size at all.
      if (blocks > 0 && freeBytes < LOW_SPACE_BYTES) {
        const message = `${directory} has ${Math.floor(freeBytes / MiB)} MiB free`;
        return (freeBytes === 0 ? fail : warn)("state", message, "free some space, or the cluster will refuse writes");
      }
      return ok("state", existing === directory ? `${directory} is writable` : `${directory} can be created`);
    });
  } catch (error) {
    const cure = "set --state-dir to a directory that the daemon's user can write, and run doctor as that user";
    return fail("state", `cannot use ${directory}: ${messageOf(error)}`, cure);
  }
}

async function nearestExisting(path: string): Promise<string> {
  try {
    await stat(path);
    return path;
  } catch (error) {
    if (codeOf(error) !== "ENOENT" || dirname(path) === path) throw error;
    return nearestExisting(dirname(path));
  }
}
