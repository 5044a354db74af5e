package ledger_test

import (
	"slices"
	"strings"
	"testing"

	"example.org/unit-runner/runner/ledger"
	"example.org/unit-runner/runner/model"
)

func openOffers(t *testing.T) (*ledger.Offers, *ledger.Taker) {
	offers, err := ledger.NewOffers()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(offers.Close)
	return offers, &ledger.Taker{Pipe: offers.Out}
}

func TestAnOfferIsTakenOrRecalledAndNeverBoth(t *testing.T) {
	const runs = 20_000
	offers, taker := openOffers(t)
	took := make(chan []model.RunID, 1)
	go func() {
		var ids []model.RunID
		for len(ids) < runs && t.Context().Err() == nil {
			if run, record, _ := taker.Take(); record != nil {
				ids = append(ids, run.Run)
			}
		}
		took <- ids
	}()
	var counted []model.RunID
	for len(counted) < runs {
		next := model.RunID(len(counted) + 1)
		for id := next; id <= min(next+ledger.MaxOffers, runs); id++ { // one more than the pipe holds
			offers.Add(&ledger.Assigned{Run: id})
		}
		offers.Post()
		for n := range model.RunID(offers.Recall()) {
			counted = append(counted, next+n)
		}
	}
	if !slices.Equal(<-took, counted) {
		t.Error("the two sides disagree on what was taken")
	}
}

func TestAnOfferOfAnySizeIsWholeOrRefused(t *testing.T) {
	offers, taker := openOffers(t)
	for size := range 600 {
		run := ledger.Assigned{Run: 1 << 60, At: model.Now(), Args: []string{strings.Repeat("\xe9", size)}}
		added := offers.Add(&run)
		offers.Add(&ledger.Assigned{Run: 2})
		offers.Post()
		got, record, err := taker.Take()
		if added && (err != nil || !slices.Equal(got.Args, run.Args) || !slices.Equal(record, ledger.Append(nil, ledger.KindAssigned, &run))) {
			t.Fatalf("%d bytes came as %+v, %v", size, got, err)
		}
		if !added && (got.Run != 2 || size <= 450) || offers.Recall() != 1 {
			t.Fatalf("%d bytes were refused, or miscounted; run %d came", size, got.Run)
		}
	}
}
