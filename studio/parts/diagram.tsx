import type { JSX } from "preact";
import { useEffect, useRef } from "preact/hooks";

export interface Node {
  readonly id: string;
  readonly column: number;
  readonly row: number;
  readonly kind: string;
}

export interface Edge {
  readonly from: string;
  readonly to: string;
  readonly dashed?: boolean;
}

interface Props {
  readonly label: string;
  readonly nodes: readonly Node[];
  readonly edges: readonly Edge[];
  readonly width: number;
  readonly selected?: string | undefined;
  onSelect?(id: string): void;
}

const HEIGHT = 28;
const GAP = { x: 32, y: 14 };

/** Boxes on a grid, with arrows between them. The boxes are HTML, so that keys and screen readers reach them. */
export function Diagram({ label, nodes, edges, width, selected, onSelect }: Props): JSX.Element {
  const places = new Map(
    nodes.map(({ id, column, row }) => [id, { x: column * (width + GAP.x), y: row * (HEIGHT + GAP.y) }]),
  );
  let size = { width: 0, height: 0 };
  for (const { x, y } of places.values())
    size = { width: Math.max(size.width, x + width), height: Math.max(size.height, y + HEIGHT) };

  const taken = new Set([...places.values()].map(({ x, y }) => `${x} ${y}`));
  const frame = useRef<HTMLDivElement>(null);
  useEffect(() => {
    frame.current?.querySelector("[aria-pressed=true]")?.scrollIntoView({ block: "nearest", inline: "nearest" });
  }, [selected]);

  const curve = ({ from, to }: Edge): string => {
    const [a, b] = [places.get(from), places.get(to)];
    if (!a || !b) return "";
    if (a.x === b.x)
      return a.y < b.y
        ? `M${a.x + width / 2 - 8},${a.y + HEIGHT}V${b.y}`
        : `M${a.x + width / 2 + 8},${a.y}V${b.y + HEIGHT}`;
    const [start, end] = [a.y + HEIGHT / 2, b.y + HEIGHT / 2];
    // A long arrow changes rows late, unless that would take it behind the next box.
    const bend = taken.has(`${a.x + width + GAP.x} ${a.y}`) ? a.x + width : b.x - GAP.x;
    const middle = bend + GAP.x / 2;
    return `M${a.x + width},${start}H${bend}C${middle},${start} ${middle},${end} ${bend + GAP.x - 6},${end}H${b.x}`;
  };
  return (
    <div class="diagram" ref={frame}>
      <div style={inPixels(size)}>
        <svg {...size} role="img" aria-label={label}>
          <marker id="arrow" viewBox="0 0 6 6" refX="6" refY="3" markerWidth="6" markerHeight="6" orient="auto">
            <path d="M0,0L6,3L0,6z" />
          </marker>
          {edges.map((edge) => (
            <path
              key={`${edge.from} ${edge.to}`}
              d={curve(edge)}
              class={edge.dashed ? "edge dashed" : "edge"}
              marker-end="url(#arrow)"
            />
          ))}
        </svg>
        {nodes.map(({ id, kind }) => {
          const props = {
            class: `node ${kind}`,
            title: `${id}: ${kind}`,
            style: inPixels({ left: places.get(id)?.x ?? 0, top: places.get(id)?.y ?? 0, width, height: HEIGHT }),
          };
          return onSelect ? (
            <button key={id} type="button" {...props} aria-pressed={id === selected} onClick={() => onSelect(id)}>
              {id}
            </button>
          ) : (
            <span key={id} {...props}>
              {id.toLowerCase()}
            </span>
          );
        })}
      </div>
    </div>
  );
}

function inPixels(lengths: Record<string, number>): Record<string, string> {
  return Object.fromEntries(Object.entries(lengths).map(([name, length]) => [name, `${length}px`]));
}
