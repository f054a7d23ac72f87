import { stdoutOf } from "../../src/playground/child.ts";

/** The command lines that contain this text, such as a test's own directory. */
export async function processesNaming(text: string): Promise<string[]> {
  const lines = (await stdoutOf(["ps", "-A", "-ww", "-o", "args="])).split("\n");
  return lines.filter((line) => line.includes(text));
}
