import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { Command } from "commander";
import { parse } from "yaml";
import { crdOf } from "../../src/api/crd.ts";
import { KINDS } from "../../src/api/kinds.ts";
import { SUBCOMMANDS } from "../../src/cli/main.ts";
import { addDaemonFlags, MODULES } from "../../src/daemon/flags.ts";
import { METRIC_PREFIX, METRICS } from "../../src/runtime/meter.ts";
import { isRecord } from "../../src/runtime/parse.ts";

const CHECKOUT = fileURLToPath(new URL("../..", import.meta.url));

/** Every name that users may have written into a script, a manifest or a dashboard, one a line. */
export async function publicSurface(): Promise<string[]> {
  const program = addDaemonFlags(new Command("clustercontroller"));
  for (const [name, load] of Object.entries(SUBCOMMANDS)) (await load()).define(program.command(name), () => {});
  const kinds = KINDS.flatMap((kind) => {
    const prefix = `kind ${kind.apiVersion} ${kind.kind}`;
    const { spec } = JSON.parse(JSON.stringify(crdOf(kind)));
    const names = [kind.plural, ...(kind.shortNames ?? [])].map((name) => `${prefix} ${spec.scope} ${name}`);
    return [...names, ...fieldsOf(spec.versions[0].schema.openAPIV3Schema, `${prefix} `)];
  });
  const values = filesOf("deploy", "values.schema.json").flatMap((text) => fieldsOf(parse(text), "value "));
  const metrics = Object.entries(METRICS).flatMap(([name, { type, labels }]) =>
    [type, ...labels.map((label) => `label ${label}`)].map((fact) => `metric ${METRIC_PREFIX}${name} ${fact}`),
  );
  const lines = [
    ...wordsOf(program, "command"),
    ...MODULES.map((name) => `module ${name}`),
    ...kinds,
    ...values,
    ...metrics,
  ];
  return [...new Set(lines)].sort();
}

/** The text of each file under a folder of the checkout whose name ends so. */
export function filesOf(folder: string, ending: string): string[] {
  const names = readdirSync(join(CHECKOUT, folder), { recursive: true, encoding: "utf8" });
  return names
    .filter((name) => name.endsWith(ending))
    .map((name) => readFileSync(join(CHECKOUT, folder, name), "utf8"));
}

function wordsOf(command: Command, prefix: string): string[] {
  const path = `${prefix} ${command.name()}`;
  return [
    path,
    ...command.aliases().map((alias) => `${prefix} ${alias}`),
    ...command.options.flatMap(({ long, short, envVar }) => [
      ...[long, short].flatMap((flag) => (flag ? [`${path} ${flag}`] : [])),
      ...(envVar ? [`variable ${envVar}`] : []),
    ]),
    ...command.commands.flatMap((child) => wordsOf(child, path)),
  ];
}

/** The paths in a JSON schema, and the values of its enums. */
function fieldsOf(schema: unknown, path: string): string[] {
  if (!isRecord(schema)) return [];
  const properties = Object.entries(isRecord(schema.properties) ? schema.properties : {});
  return [
    ...(Array.isArray(schema.enum) ? schema.enum.map((value) => `${path}=${value}`) : []),
    ...properties.flatMap(([name, child]) => [`${path}.${name}`, ...fieldsOf(child, `${path}.${name}`)]),
    ...fieldsOf(schema.items, `${path}[]`),
    ...fieldsOf(schema.additionalProperties, `${path}.*`),
  ];
}
