import type { JSX } from "preact";
import type { Listing, Sharing as SharingView } from "../protocol.ts";
import { useAnswer } from "./live.ts";
import { Badge, Loading, number, Outdated, Placeholder } from "./parts.tsx";

export function Sharing({ version }: { version: string | undefined }): JSX.Element {
  const { data, error } = useAnswer<SharingView>("api/sharing", version);
  return (
    <main class="sharing">
      {!data ? (
        <Loading error={error} />
      ) : (
        <>
          <Outdated error={error} />
          <Table
            title="Peerings"
            columns={["Offer", "Phase", "Resources", "Namespaces", "Virtual node", "Message"]}
            listing={data.offers}
            whenEmpty="This cluster has made and received no offer. Those between other clusters show in their contexts."
          />
          <Table
            title="Reservations"
            columns={["Name", "Phase", "Resources", "For", "Provider", "Until", "Message"]}
            listing={data.reservations}
            whenEmpty="A Reservation asks the root to find resources for a cluster."
          />
        </>
      )}
    </main>
  );
}

interface TableProps {
  title: string;
  columns: string[];
  listing: Listing;
  whenEmpty: string;
}

function Table({ title, columns, listing: { rows, total, problem }, whenEmpty }: TableProps): JSX.Element {
  return (
    <section aria-label={title}>
      <h2>{title}</h2>
      {rows.length === 0 ? (
        <Placeholder title={problem ? `${title} cannot be shown` : `No ${title.toLowerCase()}`}>
          {problem ?? whenEmpty}
        </Placeholder>
      ) : (
        <table>
          <thead>
            <tr>
              {columns.map((column) => (
                <th key={column}>{column}</th>
              ))}
            </tr>
          </thead>
          <tbody>
            {rows.map(([name, phase = "", ...cells]) => (
              <tr key={name}>
                <th scope="row">{name}</th>
                <td>
                  <Badge state={phase} />
                </td>
                {cells.map((cell, index) => (
                  <td key={columns[index + 2]}>{cell}</td>
                ))}
              </tr>
            ))}
          </tbody>
        </table>
      )}
      {rows.length > 0 && problem && <p>{problem}</p>}
      {total > rows.length && <p>and {number(total - rows.length)} more</p>}
    </section>
  );
}
