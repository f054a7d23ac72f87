import { fchmodSync, fstatSync } from "node:fs";
import { messageOf } from "../runtime/errors.ts";

/** Call it before printing a credential. The shell makes the file of `> file` readable by everyone. */
export function makeStdoutPrivate(): void {
  const { fd } = process.stdout;
  const file = fstatSync(fd);
  if (!file.isFile() || (file.mode & 0o077) === 0) return;
  try {
    fchmodSync(fd, 0o600);
  } catch (error) {
    // Sharing with a group is what the file's owner chose.
    if ((file.mode & 0o004) === 0) return;
    throw new Error(`everyone can read the file on stdout, and it cannot be made private (${messageOf(error)})`);
  }
}
