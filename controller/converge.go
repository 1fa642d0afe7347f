package controller

import (
	"cmp"

	"github.com/regent/regent/fsm"
)

// waveCommits is how many transactions make a wave.
const waveCommits = 16

// converge reconciles every partition whose circumstances have changed, and
// then records which restarts that has dealt with.
func (r *reign) converge() error {
	r.beginDeletions()
	if err := r.reconcileInWaves(r.takeUnsettled()); err != nil {
		return err
	}
	r.beginDeletions() // of topics whose last move has just ended
	return r.saveRecords()
}

// reconcileInWaves mends the partitions that need a leader first. Brokers hear of
// each wave while the store takes the next.
func (r *reign) reconcileInWaves(parts []*partition) error {
	story := r.newStory("")
	defer story.end()
	size := r.waveSize()
	pressing := len(parts)
	if len(parts) > size {
		pressing = r.putPressingFirst(parts)
	}
	for len(parts) > 0 {
		wave := r.firstWave(parts[:cmp.Or(pressing, len(parts))], size)
		parts, pressing = parts[len(wave):], max(0, pressing-len(wave))
		if err := r.reconcileWave(story, wave); err != nil {
			return err
		}
		if err := r.publishSoFar(parts, pressing); err != nil {
			return err
		}
	}
	return nil
}

// reconcileWave also deals with whatever its own decisions and reads unsettle.
func (r *reign) reconcileWave(story *story, wave []*partition) error {
	for ; len(wave) > 0; wave = r.takeUnsettled() {
		for _, p := range wave {
			if p.unsettled = false; p.untold {
				r.touch(p)
			}
		}
		if _, err := r.decideWithin(story, wave, reconcile); err != nil {
			return err
		}
	}
	return nil
}

func (r *reign) waveSize() int {
	most := r.term.Fence().Limits(r.session).MaxOps
	return waveCommits * min(cmp.Or(r.cfg.MaxBatch, most), most)
}

// putPressingFirst reorders parts, and returns how many cannot wait.
func (r *reign) putPressingFirst(parts []*partition) (pressing int) {
	var later []*partition
	for _, p := range parts {
		if p.stored && !p.renew && !r.debuts(p) && r.situation(p, 0).CanWait(p.unpacked()) {
			later = append(later, p)
		} else {
			parts[pressing] = p
			pressing++
		}
	}
	copy(parts[pressing:], later)
	return pressing
}

// firstWave never ends among a topic's new partitions: a client that saw only some
// would send its keys to the wrong ones.
func (r *reign) firstWave(parts []*partition, size int) []*partition {
	for size < len(parts) && parts[size].topic == parts[size-1].topic && r.debuts(parts[size]) {
		size++
	}
	return parts[:min(size, len(parts))]
}

// debuts reports whether p is about to be added to the brokers' metadata. A
// takeover adds nothing: it replaces the whole.
func (r *reign) debuts(p *partition) bool {
	return p.phase <= fsm.PartitionNew && r.inOffice.Load()
}

// publishSoFar tells the brokers what is stored, if that is safe before the rest
// has been reconciled. The first pressing of the rest cannot wait.
func (r *reign) publishSoFar(rest []*partition, pressing int) error {
	startsOver := r.anyChannelNeedsAll()
	// A complete state, or a restart's record, speaks for all partitions.
	tooEarly := pressing > 0 && (startsOver || r.recordsChanged)
	if tooEarly || len(rest) == 0 {
		return nil
	}
	if startsOver {
		for _, p := range rest {
			r.touch(p) // the complete state holds only what has been published
		}
	}
	if err := r.saveRecords(); err != nil {
		return err
	}
	r.publish()
	return nil
}

func (r *reign) anyChannelNeedsAll() bool {
	for _, ch := range r.channels {
		if ch.needsAll() {
			return true
		}
	}
	return false
}
