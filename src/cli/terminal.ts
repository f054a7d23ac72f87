import { closeSync, openSync } from "node:fs";
import { createInterface } from "node:readline";
import { ReadStream } from "node:tty";

/** Control characters, and those that reorder the text around them. */
const UNPRINTABLE = /[\p{Cc}\u2028-\u202e\u2066-\u2069]/gu;

/** Where answers come from once stdin has been read as a file. */
const KEYBOARD = process.platform === "win32" ? "\\\\.\\CONIN$" : "/dev/tty";

export function escapeCharacter(character: string): string {
  return `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`;
}

/** One line that a terminal will show and not obey. Anything that a cluster or a user wrote goes through here. */
export function printable(text: string): string {
  return text.replace(UNPRINTABLE, (character) => (character === "\t" ? "  " : escapeCharacter(character)));
}

/** Data for a person, on stdout. */
export function print(lines: readonly string[]): void {
  process.stdout.write(lines.map((line) => `${printable(line)}\n`).join(""));
}

/** Progress, hints and errors, on stderr. */
export function note(...lines: string[]): void {
  process.stderr.write(lines.map((line) => `${printable(line)}\n`).join(""));
}

export function isInteractive(): boolean {
  if (!process.stderr.isTTY) return false;
  if (!process.stdin.readableEnded) return Boolean(process.stdin.isTTY);
  try {
    closeSync(openSync(KEYBOARD, "r"));
    return true;
  } catch {
    return false;
  }
}

/** Asks on the terminal, and throws unless the answer is yes. Ctrl-C and Ctrl-D mean no. */
export async function confirm(question: string): Promise<void> {
  const keyboard = process.stdin.readableEnded ? new ReadStream(openSync(KEYBOARD, "r+")) : undefined;
  const reader = createInterface({ input: keyboard ?? process.stdin, output: process.stderr });
  const answer = await new Promise<string | undefined>((resolve) => {
    reader.once("close", () => resolve(undefined));
    reader.question(`${printable(question)} [y/N] `, resolve);
  });
  reader.close();
  keyboard?.destroy();
  if (answer === undefined) note("");
  if (!/^y(es)?$/i.test(answer?.trim() ?? "")) throw new Error("not confirmed, so nothing was changed");
}
