// The views behind the overview: lists, one topic, one broker and the results of a search.
import { h } from './dom.js';
import { brokers } from './overview.js';
import {
  brokerLink, brokerState, card, cells, command, duration, facts, href, joined, legend, link, marked, noteList, number, partitionLink,
  percent, quiet, row, scale, stateWord, table, time, timeline, topicLink, troubles,
} from './parts.js';

export const pageSize = 50;

export const heading = (kind, name, ...rest) => h('div.heading', h('div', kind && h('p.kind', kind), h('h1', name)), rest);

// offsetOf gives where a list starts. A link to a partition leads to the page that has it.
export function offsetOf({ parameters: p }) {
  const asked = Number(p.offset ?? Math.floor(p.partition / pageSize) * pageSize);
  return Number.isSafeInteger(asked) && asked > 0 ? asked : 0;
}

function pager(place, list) {
  const offset = offsetOf(place);
  if (offset === 0 && !list.next_offset) return null;
  const to = (start, text) => link(href(place.path, { ...place.parameters, partition: undefined, offset: start }), text);
  return h('nav.pager', { 'aria-label': 'Pages' },
    h('span.muted', `${number(Math.min(offset + 1, list.total))} to ${number(list.next_offset ?? list.total)} of ${number(list.total)}`),
    offset > 0 && to(Math.max(0, offset - pageSize), 'Previous'), list.next_offset && to(list.next_offset, 'Next'));
}

function topicTable(place, list) {
  const order = place.parameters.from ? `By name, from ${place.parameters.from}.` : 'Those that need attention come first.';
  return card('Topics', [h('span', order), pager(place, list)], table(['Topic', 'Partitions', 'Replicas', 'State'],
    list.topics.map((t) => row([topicLink(t.name), number(t.partition_count), t.single_owner ? 'single owner' : t.replication_factor, troubles(t)]))));
}

export const topics = (place, list) => [heading(null, 'Topics'), list.total === 0 ? quiet('There are no topics.') : topicTable(place, list)];

export const allBrokers = (c) => [heading(null, 'Brokers'), brokers(c, Infinity, c.brokers)];

const waiting = (notes) => notes.length > 0 && card('Waiting', null, noteList(notes));
const decisions = (notes) => card('Decisions', 'The newest comes first.', timeline(notes));

export const allDecisions = (c) => [heading(null, 'Timeline'), waiting(c.waiting), decisions(c.decisions)];

function replicas(p) {
  const note = (id) => (p.adding?.includes(id) && ' (joining)') || (p.removing?.includes(id) && ' (leaving)');
  return joined(p.replicas.map((id) => [brokerLink(id), note(id) && h('span.muted', note(id))]));
}

function partitions(place, list) {
  const { unhealthy, partition } = place.parameters;
  const filter = unhealthy ? link(href(place.path), 'Show all') : link(href(place.path, { unhealthy: true }), 'Show only those that need attention');
  const owners = [['Next owner', (p) => (p.adding ? brokerLink(p.adding[0]) : '')]];
  const copies = [['Replicas', (p) => (p.shard ? h('span.muted', 'single owner') : replicas(p))], ['In sync', (p) => !p.shard && (p.isr.join(', ') || 'none')]];
  const columns = [
    ['Partition', partitionLink], ['State', (p) => marked(p.state, stateWord(p.state, p.shard))],
    [list.single_owner ? 'Owner' : 'Leader', (p) => (p.leader < 0 ? 'none' : brokerLink(p.leader))], ['Epoch', (p) => p.leader_epoch],
    ...(list.single_owner ? owners : copies), ['Service address', (p) => p.service_address || h('span.muted', 'none')],
  ];
  const rows = list.partitions.map((p) => row(columns.map(([, cell]) => cell(p)), { 'aria-current': String(p.partition) === partition && 'true' }));
  return card('Partitions', [filter, pager(place, list)],
    rows.length === 0 ? quiet('There are none.') : table(columns.map(([name]) => name), rows));
}

function settings(t) {
  const rows = [
    ...Object.entries(t.settings).map(([key, value]) => row([h('code', key), h('code', value)])),
    ...t.withheld.map((key) => row([h('code', key), h('span.muted', 'sensitive, so not shown')])),
  ];
  return card('Settings', null, rows.length === 0 ? quiet('It has none of its own.') : table(['Key', 'Value'], rows));
}

export function topic(place, t) {
  // A topic's name holds nothing that a shell acts on, but may look like a flag.
  const repair = `regent topics repair ${t.name.startsWith('-') ? '-- ' : ''}${t.name}`;
  const lease = t.single_owner?.lease_ns;
  return [
    heading(t.single_owner ? 'Single-owner topic' : 'Topic', t.name, facts([
      ['Partitions', number(t.partition_count)], t.single_owner ? ['Lease', lease ? duration(lease / 1e9) : 'none'] : ['Replicas', t.replication_factor],
      ['Id', h('code', t.id)],
    ])),
    t.unreadable && card('Damage', null, h('div.empty', h('p', 'The store holds damaged metadata of this topic. This repairs it:'), command(repair))),
    card('Map', legend(t), cells(t.cells, t.single_owner), scale(t.cells)),
    h('div.columns', h('div', settings(t), waiting(t.waiting.slice(0, 4))), h('div', decisions(t.decisions.slice(0, 6)))),
    partitions(place, t),
  ];
}

export function broker(place, b, c) {
  return [
    heading(b.id === c.controller ? 'Controller' : null, `Broker ${b.id}`, facts([
      ['State', brokerState(b)], b.down_since && ['Since', time(b.down_since)], b.cordon && ['Cordon', b.cordon],
      ['Replicas', number(b.replicas)], ['Leading', number(b.leaders)], b.utilisation !== null && ['Utilisation', percent(b.utilisation)],
    ])),
    h('div.columns',
      h('div', card('Registration', null, table(['Field', 'Value'],
        [['Rack', b.rack], ['Address', b.address], ['Service address', b.service_address], ['Capacity', b.address && b.capacity]]
          .map(([name, value]) => row([name, value || h('span.muted', b.address ? 'none' : 'unknown while it is down')]))))),
      h('div', waiting(b.waiting), decisions(b.decisions.slice(0, 6)))),
    partitions(place, b),
  ];
}

// searched splits a search for a partition, such as "orders-3", into the topic and the number.
export function searched(text) {
  const [, name, partition] = /^(.+)-(\d+)$/.exec(text) ?? [];
  return { name, partition };
}

export function search(place, list, owner, c) {
  const text = place.parameters.q ?? '';
  const needle = text.toLowerCase();
  const found = c.brokers.filter((b) => [`broker ${b.id}`, b.rack, b.address, b.service_address].some((field) => field.toLowerCase().includes(needle)));
  const partition = owner?.partitions?.[0];
  return [
    heading('Search', text),
    partition && card('Partition', null, h('p', partitionLink(partition), ` is ${stateWord(partition.state, partition.shard)}.`)),
    list.total > 0 && topicTable(place, list),
    found.length > 0 && brokers(c, Infinity, found),
    !partition && list.total === 0 && found.length === 0 && card('Nothing found', null, quiet('No topic, partition, broker, rack or address matches.')),
  ];
}
