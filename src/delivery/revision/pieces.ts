/** Cuts a long text into pieces that can be parsed one by one, since the parser cannot be interrupted. */
import { manifestJson } from "../../api/manifests.ts";
import { exactFieldsOf } from "../../apply/manifest.ts";
import { STRIDE_CHARS } from "./pace.ts";
import { MIB } from "./revision.ts";

export interface Piece {
  text: string;
  /** Added to a line of the piece, it gives that of the whole. */
  linesBefore: number;
}

/** A List is taken apart from this length on. */
const LONG_LIST_CHARS = MIB;
/** Directives belong to the document that follows them. */
const NEXT_DOCUMENT = /\n(?<!\n%.*\n)(?=---\s)/;
const NEXT_JSON = /(?<=\})\n(?=\{|---\s)/;

/** The text has Unix line ends. */
export function* piecesOf(text: string): Generator<Piece> {
  for (const batch of cut({ text, linesBefore: 0 }, /^\s*\{/.test(text) ? NEXT_JSON : NEXT_DOCUMENT, STRIDE_CHARS)) {
    if (batch.text.length < LONG_LIST_CHARS) yield batch;
    else
      for (const document of cut(batch, NEXT_DOCUMENT, 0))
        yield* jsonItems(document) ?? yamlItems(document) ?? [document];
  }
}

/** After a line break that `boundary` matches, once a piece has `leastChars`. */
function* cut({ text, linesBefore }: Piece, boundary: RegExp, leastChars: number): Generator<Piece> {
  const search = new RegExp(boundary, "g");
  for (let start = 0, lines = linesBefore; start < text.length; ) {
    search.lastIndex = start + leastChars;
    const end = (search.exec(text)?.index ?? text.length) + 1;
    const piece = text.slice(start, end);
    yield { text: piece, linesBefore: lines };
    lines += lineBreaksIn(piece);
    start = end;
  }
}

/** As for a short List in JSON, each item has the line of the List. */
function jsonItems({ text, linesBefore }: Piece): Iterable<Piece> | undefined {
  if (!/^\s*\{/.test(text)) return undefined;
  const { items, ...list } = exactFieldsOf(text);
  if (!String(list.kind).endsWith("List") || !Array.isArray(items)) return undefined;
  return (function* () {
    for (const item of items) yield { text: manifestJson({ ...list, items: [item] }), linesBefore };
  })();
}

/** A List as kubectl writes it. One with anchors stays whole, since its items may refer to each other. */
function yamlItems({ text, linesBefore }: Piece): Piece[] | undefined {
  const opening = /^items: *\n(?=( *)- )/m.exec(text);
  if (!opening || !/^kind: +["']?List["']? *$/m.test(text) || /[:-] +&[\w-]+\s/.test(text)) return undefined;
  const start = opening.index + opening[0].length;
  const length = text.slice(start).search(/^[^\s#-]/m);
  const [head, items] = [text.slice(0, start), text.slice(start, length < 0 ? undefined : start + length)];
  const tail = { text: text.slice(start + items.length), linesBefore: linesBefore + lineBreaksIn(items) };
  const nextItem = new RegExp(`\\n(?=${opening[1]}- )`);
  const batches = cut({ text: items, linesBefore: linesBefore + lineBreaksIn(head) }, nextItem, STRIDE_CHARS);
  const lists = Array.from(batches, (batch) => ({
    text: `apiVersion: v1\nkind: List\nitems:\n${batch.text}`,
    linesBefore: batch.linesBefore - 3,
  }));
  return [...lists, { text: head + tail.text, linesBefore: tail.linesBefore }];
}

function lineBreaksIn(text: string): number {
  let count = 0;
  for (let at = text.indexOf("\n"); at >= 0; at = text.indexOf("\n", at + 1)) count++;
  return count;
}
