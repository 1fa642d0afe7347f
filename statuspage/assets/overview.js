// The first screen: whether all is well, and if not, what to do.
import { h } from './dom.js';
import {
  brokerLink, brokerState, card, cells, command, count, duration, facts, href, joined, legend, link, mark, meter, noteList, number,
  partitionLink, percent, quiet, scale, time, timeline, topicLink, troubles,
} from './parts.js';

const headlines = { healthy: 'All is well', degraded: 'Degraded', failing: 'Failing' };
const problemMarks = { healthy: 'deleting', degraded: 'under_replicated', failing: 'offline' };
const reasons = { repair: 'repair', drain: 'drain', racks: 'parting racks', balance: 'balancing' };
const modes = {
  off: 'It moves replicas only off the brokers that it is told to drain. Shards are spread in every mode.',
  repair: 'It replaces lost replicas, and keeps racks apart.',
  balance: 'It replaces lost replicas, keeps racks apart and evens out the load.',
};

// headline never calls old data healthy.
export const headline = (c) => (c.stale ? 'State unknown' : headlines[c.health.level]);

export function overview(c) {
  return [
    hero(c),
    brokers(c, 8),
    partitionMap(c),
    h('div.columns', h('div', balancer(c), moves(c)), h('div', waiting(c), decisions(c))),
  ];
}

export function banner(level, title, sentence, ...rest) {
  return h(`section.hero.${level}`, { 'aria-label': 'Health' },
    h('div.verdict', h('span.badge', { 'aria-hidden': 'true' }), h('div.words', h('h1', title), h('p', sentence)), rest.shift()), rest);
}

function sentence(c) {
  if (c.stale) return `The cluster was ${c.health.level} when it was last read.`;
  if (c.health.level === 'failing') return 'The cluster needs attention now. The worst problem comes first.';
  if (c.health.level === 'degraded') {
    const repairing = c.balancer.running?.some((move) => move.reason === 'repair');
    return `Every partition has a leader, ${repairing ? 'and the balancer is replacing the lost replicas' : 'but the cluster has less to fall back on'}.`;
  }
  if (c.partition_count === 0) return 'The cluster is ready, and has no topics yet.';
  return `Every partition has a leader, and none lacks a replica.${c.move_count > 0 ? ` The cluster is moving ${count(c.move_count, 'partition')}.` : ''}`;
}

function hero(c) {
  const members = c.brokers.filter((b) => b.state !== 'removed');
  const live = members.filter((b) => b.state === 'live').length;
  return banner(c.stale ? 'unknown' : c.health.level, headline(c), sentence(c),
    facts([
      ['Brokers live', number(live), h('small', ` of ${number(members.length)}`)],
      ['Topics', number(c.topics)],
      ['Partitions', number(c.partition_count)],
      ['Controller', c.controller < 0 ? 'none' : [brokerLink(c.controller), h('small', ` epoch ${c.controller_epoch}`)]],
    ]),
    c.health.problems.length > 0 && h('ul.problems', c.health.problems.map(problem)));
}

function problem(p) {
  const concerned = [...(p.brokers ?? []).map((id) => brokerLink(id, `broker ${id}`)), ...(p.topics ?? []).map(topicLink)];
  return h('li', mark(problemMarks[p.level]),
    h('div', h('b', p.summary), ' ', h('span.concerned', joined(concerned)), h('p', p.advice)),
    p.command && command(p.command));
}

// brokers shows each rack. Of one with more than most brokers, it shows those that need attention and the busiest.
export function brokers(c, most = Infinity, all = c.brokers.filter((b) => b.state !== 'removed')) {
  const racks = new Map();
  for (const b of all) racks.set(b.rack, [...(racks.get(b.rack) ?? []), b]);
  const concern = (b) => (b.state === 'live' ? b.utilisation ?? 0 : Number.MAX_SAFE_INTEGER);
  const columns = [...racks.keys()].sort().map((rack) => {
    const members = racks.get(rack);
    const room = racks.size === 1 ? 3 * most : most;
    const shown = [...members].sort((a, b) => concern(b) - concern(a)).slice(0, room).sort((a, b) => a.id - b.id);
    return h('div.rack', (rack !== '' || racks.size > 1) && h('h3', rack || 'No rack'),
      h('ul', shown.map((b) => h('li', brokerTile(b, c)))),
      members.length > room && link(href(['brokers']), `and ${number(members.length - room)} more`));
  });
  const key = `Utilisation is by ${c.utilisation_of}, and 100% is an even share.`;
  return card('Brokers', key, all.length > 0 ? h('div.racks', columns) : quiet('No broker is registered.'));
}

function holdings(b) {
  if (b.controller_only) return 'Takes no replicas';
  return b.shards > 0 && b.shards === b.replicas ? count(b.shards, 'shard') : `${count(b.replicas, 'replica')}, ${number(b.leaders)} leading`;
}

function brokerTile(b, c) {
  return h(`a.broker.is-${b.state}`, { href: href(['brokers', b.id]) },
    h('span.line', h('b', `Broker ${b.id}`), b.id === c.controller && h('span.tag', 'controller'), b.cordon && h('span.tag.plain', b.cordon),
      h('span.end', brokerState(b))),
    h('span.line.muted', h('span', holdings(b)), h('span.end',
      b.utilisation !== null && [meter(b.utilisation / 2, 'load'), h('span.share', percent(b.utilisation))],
      b.down_since && ['since ', time(b.down_since)])));
}

function partitionMap(c) {
  if (c.topics === 0) {
    return card('Partitions', null, h('div.empty', quiet('There are no topics yet. This makes one:'), command('regent topics create orders --partitions 6')));
  }
  const label = (r) => (r.topics === 1 ? topicLink(r.first_topic) : link(href(['topics'], { from: r.first_topic }), `${r.first_topic} … ${r.last_topic}`));
  return card('Partitions', legend(c),
    h('ul.map', c.map.map((r) => h('li',
      h('span.label', { title: r.topics === 1 ? r.first_topic : `${count(r.topics, 'topic')}, from ${r.first_topic} to ${r.last_topic}` }, label(r)),
      h('span.size', number(r.partition_count), h('span.unseen', ' partitions')), cells(r.cells, r.single_owner), troubles(r, 1)))),
    scale(c.map.flatMap((r) => r.cells)));
}

function balancer({ balancer: b }) {
  if (b.unknown) return card('Balancer', 'unknown', quiet(b.unknown));
  const doing = b.running.length + b.queued === 0 ? 'It has no move under way.' : `It is making ${count(b.running.length, 'move')}, and has ${number(b.queued)} queued.`;
  return card('Balancer', h('span.tag.plain', `mode: ${b.policy.mode}`),
    h('p', doing),
    quiet(modes[b.policy.mode], b.policy.mode !== 'off' && ` A broker may be down for ${duration(b.policy.repair_after_ns / 1e9)} before its replicas are replaced.`),
    b.holds.length > 0 && h('ul.notes', b.holds.map((text) => h('li', text))),
    b.problems.length > 0 && noteList(b.problems.slice(0, 3)));
}

function moves(c) {
  const shown = c.moves.slice(0, 6);
  return card('Moves', c.move_count > shown.length && `${shown.length} of ${number(c.move_count)}`,
    shown.length === 0 ? quiet('No partition is moving.') : h('ul.moves', shown.map((m) => h('li',
      h('span', h('b', partitionLink(m)), ' ', h('span.muted', reasons[m.reason] ?? '')),
      h('span.muted', `${m.from.join(', ')} → ${m.to.join(', ')}`),
      m.handover ? h('span') : meter(m.in_sync / m.to.length),
      h('span.muted', (m.handover && 'in handover') || (m.queued && 'queued') || `${m.in_sync} of ${m.to.length} in sync`)))));
}

function waiting(c) {
  const notes = c.waiting.filter((n) => !c.balancer.problems?.some((shown) => shown.subject === n.subject && shown.text === n.text));
  return notes.length > 0 && card('Waiting', notes.length > 4 && link(href(['timeline']), 'Show all'), noteList(notes.slice(0, 4)));
}

// folded keeps one of the decisions that were made about partitions in one second for one reason,
// so that they do not push their cause off the screen.
function folded(notes) {
  const kinds = new Map();
  notes.forEach((n, i) => {
    const aboutPartition = n.topic && n.subject !== n.topic;
    const kind = aboutPartition ? n.time.slice(0, 19) + n.text.replace(/\[.*?\]|^leader \d+ to \d+/g, '') : i;
    if (kinds.has(kind)) kinds.get(kind).alike++;
    else kinds.set(kind, { ...n, alike: 0 });
  });
  return [...kinds.values()];
}

function decisions(c) {
  return card('Decisions', c.decisions.length > 0 && link(href(['timeline']), 'Show all'), timeline(folded(c.decisions).slice(0, 8)));
}
