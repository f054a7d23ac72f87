// Reads as much of the Dockerfile language as deploy/Dockerfile uses.

export interface Instruction {
  keyword: string;
  /** Such as `from` for `--from=build`. */
  flags: Record<string, string>;
  /** What follows the flags. */
  text: string;
}

export interface Stage {
  base: string;
  name: string | undefined;
  instructions: Instruction[];
}

export function parseDockerfile(source: string): Stage[] {
  const stages: Stage[] = [];
  const lines = source
    .replaceAll(/^\s*#.*\n/gm, "")
    .replaceAll("\\\n", "")
    .split("\n");
  for (const line of lines.filter((line) => line.trim() !== "")) {
    const instruction = parseInstruction(line);
    const stage = stages.at(-1);
    if (instruction.keyword === "FROM") {
      const [base = "", , name] = instruction.text.split(/\s+/);
      stages.push({ base, name, instructions: [] });
    } else if (stage) stage.instructions.push(instruction);
    else throw new Error(`the Dockerfile has "${line}" before its first FROM`);
  }
  return stages;
}

function parseInstruction(line: string): Instruction {
  const [, keyword, flags = "", text] = /^([A-Z]+)\s+((?:--\S+=\S+\s+)*)(\S.*)$/.exec(line.trim()) ?? [];
  if (!keyword || !text) throw new Error(`cannot read the Dockerfile's line "${line}"`);
  const pairs = [...flags.matchAll(/--([^=]+)=(\S+)/g)].map(([, name, value]) => [name, value]);
  return { keyword, flags: Object.fromEntries(pairs), text };
}
