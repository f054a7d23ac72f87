/** Questions go to the controlling terminal, as ssh's and sudo's do, so no redirection hides or answers one. */
import { closeSync, constants, openSync } from "node:fs";
import { open } from "node:fs/promises";
import { printable } from "./terminal.ts";

const [KEYBOARD, SCREEN] =
  process.platform === "win32" ? ["\\\\.\\CONIN$", "\\\\.\\CONOUT$"] : ["/dev/tty", "/dev/tty"];
const MAX_ANSWER_BYTES = 4096;

/** False under cron, systemd and CI, which give a program no terminal. */
export function isInteractive(): boolean {
  try {
    closeSync(openSync(KEYBOARD, "r"));
    return true;
  } catch {
    return false;
  }
}

/** Throws unless the answer is yes. A job in the background is stopped here by its shell, until `fg`. */
export async function confirm(question: string, details: readonly string[] = []): Promise<void> {
  const screen = await open(SCREEN, constants.O_WRONLY);
  try {
    await screen.write([...details, `${question} [y/N] `].map(printable).join("\n"));
    const answer = await readAnswer();
    if (!answer.endsWith("\n")) await screen.write("\n");
    if (!/^y(es)?$/i.test(answer.trim())) throw new Error("not confirmed, so nothing was changed");
  } finally {
    await screen.close();
  }
}

/** The terminal edits the line itself, and one read gives all of it. */
async function readAnswer(): Promise<string> {
  const keyboard = await open(KEYBOARD, "r");
  try {
    const { buffer, bytesRead } = await keyboard.read({ buffer: Buffer.alloc(MAX_ANSWER_BYTES) });
    return buffer.toString("utf8", 0, bytesRead);
  } catch {
    throw new Error("this job cannot read its terminal, so nothing was changed; pass --yes");
  } finally {
    await keyboard.close();
  }
}
