import { spawn } from "node:child_process";
import { once } from "node:events";
import { expect, onTestFinished } from "vitest";
import { shellWord } from "../../src/runtime/shell.ts";
import { PROGRAM_ENV } from "../support/environment.ts";
import { executable } from "../support/executable.ts";

export function startCli(args: string[], options: { kubeconfig: string; terminal?: boolean }) {
  return startProgram([process.execPath, executable(), ...args], options);
}

/** Runs a line of shell on a real terminal. In it, `clustercontroller` is the program under test. */
export function startShell(line: string, options: { kubeconfig: string }) {
  const program = [process.execPath, executable()].map(shellWord).join(" ");
  return startProgram(["sh", "-c", line.replace("clustercontroller", program)], { ...options, terminal: true });
}

/** Starts a program for a test to watch and type at. With `terminal`, script(1) gives it a real one. */
export function startProgram(command: string[], { kubeconfig, terminal = false, env = {} }) {
  const line = `stty rows 50 cols 160; exec ${command.map(shellWord).join(" ")}`;
  const script = process.platform === "linux" ? ["-qec", line, "/dev/null"] : ["-q", "/dev/null", "sh", "-c", line];
  const [program, ...words] = terminal ? ["script", ...script] : command;
  const child = spawn(program, words, {
    // Or it would ask its questions on the terminal of whoever runs the tests.
    detached: true,
    env: { ...PROGRAM_ENV, ...env, KUBECONFIG: kubeconfig, TERM: "xterm", SHELL: "/bin/sh" },
  });
  onTestFinished(() => void child.kill("SIGKILL"));
  let output = "";
  for (const stream of [child.stdout, child.stderr]) {
    stream.setEncoding("utf8").on("data", (chunk) => {
      output += chunk;
    });
  }
  return {
    output: () => output,
    shows: (text: string | RegExp) => expect.poll(() => output).toMatch(text),
    type: (text: string) => child.stdin.write(text),
    interrupt: () => child.kill("SIGINT"),
    ended: once(child, "close").then(([code]) => ({ code, output })),
  };
}
