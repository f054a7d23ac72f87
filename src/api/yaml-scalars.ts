/**
 * kubectl's reading of YAML scalars, which is neither YAML 1.1 nor 1.2: `0644` is octal and `no` is false,
 * but `1:30` and `2024-01-01` stay text. An integer that a JavaScript number would round is a bigint.
 */
export type ScalarValue = string | number | bigint | boolean | null;

const NULL = /^(|~|null|Null|NULL)$/;
const TRUE = /^(y|Y|yes|Yes|YES|true|True|TRUE|on|On|ON)$/;
const FALSE = /^(n|N|no|No|NO|false|False|FALSE|off|Off|OFF)$/;
const NOT_FINITE = /^([-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN))$/;
const INTEGER = /^([-+]?)(0x[0-9a-f]+|0o[0-7]+|0b[01]+|0[0-7]*|[1-9][0-9]*)$/i;
const FLOAT = /^[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)(e[-+]?[0-9]+)?$/i;
/** Longer text is no number that 64 bits could hold. */
const MAX_NUMBER_LENGTH = 400;
const STANDARD_TAG = "tag:yaml.org,2002:";

/** A scalar without quotes or a tag. */
export function plainScalar(text: string): ScalarValue {
  if (NULL.test(text)) return null;
  if (TRUE.test(text)) return true;
  if (FALSE.test(text)) return false;
  if (NOT_FINITE.test(text)) return Number.NaN;
  if (!/^[-+.0-9]/.test(text) || text.length > MAX_NUMBER_LENGTH) return text;
  // Underscores may stand anywhere in a number, but after a leading dot only between digits.
  const digits = text.replace(text.startsWith(".") ? /(?<=\d)_(?=\d)/g : /_/g, "");
  return integer(digits) ?? (FLOAT.test(digits) && Number.isFinite(Number(digits)) ? Number(digits) : text);
}

export type ReadPlain = (text: string) => ScalarValue;

/** For values that may end up inside a string: `1.10`, `01234` and `NO` stay text, where a type would change them. */
export function faithfulScalar(text: string): ScalarValue {
  const value = plainScalar(text);
  return value === null || String(value) === text.toLowerCase() ? value : text;
}

/** Gives undefined if the text is not what its tag says. A tag of the user's own leaves it text. */
export function taggedScalar(text: string, tag: string): ScalarValue | undefined {
  const value = plainScalar(text);
  const isNumber = typeof value === "number" || typeof value === "bigint";
  switch (tag.replace(STANDARD_TAG, "!!")) {
    case "!!null":
      return value === null ? value : undefined;
    case "!!bool":
      return typeof value === "boolean" ? value : undefined;
    case "!!int":
      return typeof value === "bigint" || Number.isInteger(value) ? value : undefined;
    case "!!float":
      return isNumber ? Number(value) : undefined;
    case "!!binary":
      return /^[A-Za-z0-9+/\n]*[=\n]*$/.test(text) ? Buffer.from(text, "base64").toString() : undefined;
    default:
      return text;
  }
}

/** A key as JSON needs it: `on` becomes "true", and `0x10` "16". `text` is how the key was written. */
export function keyText(value: Exclude<ScalarValue, null>, text: string): string {
  if (typeof value !== "number" || integer(text.replaceAll("_", "")) !== undefined) return String(value);
  // kubectl prints a float key with the fewest digits that identify it in 32 bits.
  const single = Math.fround(value);
  let digits = 1;
  while (digits < 9 && Math.fround(Number(single.toPrecision(digits))) !== single) digits++;
  const shortest = Number(single.toPrecision(digits));
  const isPlain = shortest === 0 || (Math.abs(shortest) >= 1e-4 && Math.abs(shortest) < 1e6);
  return isPlain ? String(shortest) : shortest.toExponential().replace(/(?<=e[-+])\d$/, "0$&");
}

function integer(text: string): number | bigint | undefined {
  const [, sign, digits] = INTEGER.exec(text) ?? [];
  if (digits === undefined) return undefined;
  const value = BigInt(digits.replace(/^0(?=\d)/, "0o")) * (sign === "-" ? -1n : 1n);
  // Beyond 64 bits with a sign, Kubernetes too has only floats.
  const needsBigint = !Number.isSafeInteger(Number(value)) && BigInt.asIntN(64, value) === value;
  return needsBigint ? value : Number(value);
}
